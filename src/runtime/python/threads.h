/* The names that the module `threading` has for the threads of processes. */
#pragma once

#include "base/intmap.h"
#include "bpf/runtime/python/shared.h"
#include "event/event.h"

/* All zeros is an empty one. */
struct python_threads {
	struct intmap processes;	     /* by pid */
	uint32_t modules_offset;	     /* of the last process, as a guess for the next */
	uint64_t new_paid_ns, known_paid_ns; /* when the time spent on such threads is paid off */
};

void python_threads_deinit(struct python_threads *threads);
void python_threads_forget(struct python_threads *threads, uint32_t pid);

/* That of a sample's thread, or NULL. It lasts until the next call. */
const char *python_thread_name(struct python_threads *threads, const struct python_process *process,
			       const struct event *sample);
