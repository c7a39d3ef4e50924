/* The running processes or threads that the user named. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/vec.h"

struct targets {
	VEC(int) alive; /* pidfds, or tasks' `stat` files: a reused id fools neither */
	bool are_threads, are_pidfds;
};

/* Refuses an id that cannot be sampled. Appends the processes of the others to `pids`. */
int targets_open(const vec_u32 *ids, bool are_threads, struct targets *targets, vec_u32 *pids,
		 struct error *err);
void targets_deinit(struct targets *targets);

bool targets_have_ended(struct targets *targets);
