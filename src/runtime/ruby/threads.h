/* Ruby gives the kernel each thread's name, which keeps 15 bytes of it. This finds the rest. */
#pragma once

#include "walker/watch.h"

/* All zeros is an empty one. */
struct ruby_threads {
	struct intmap names; /* by a hash of all that they depend on; empty if there is no more */
};

void ruby_threads_deinit(struct ruby_threads *threads);

/* NULL if the kernel's name is all. It lasts until the next call. */
const char *ruby_thread_name(struct ruby_threads *threads, const struct interpreter *interpreter,
			     const struct event *sample);
