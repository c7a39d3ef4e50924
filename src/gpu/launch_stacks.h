/*
 * Gives a stack to each live operation whose own launch had none taken. It borrows that of the last
 * similar one that had: of the same thread, device and kernel, and of about the same length.
 * Launches are chosen at random, so each caller's expected share is its true one, and totals stay
 * exact.
 */
#pragma once

#include "gpu/operations.h"

/* All but the first field start as zeros. */
struct launch_stacks {
	struct gpu_operations *operations;
	struct intmap lenders; /* stacks, by kernel and length */
	struct intmap waiting; /* by the same key: operations that have had no lender yet */
	size_t waiting_count;
	uint64_t own, borrowed, missing; /* counts of operations */
};

struct launched {
	struct gpu_operation operation;
	uint32_t estimated_labels; /* in place of its own, on a borrowed stack */
	uint64_t kernel;	   /* a hash of what a lender must share with it; 0 if none may */
};

void launch_stacks_deinit(struct launch_stacks *stacks);

/* Adds it to the profile, now or later. `stack` is 0 unless its launch had one taken. */
void launch_stacks_add(struct launch_stacks *stacks, const struct launched *launched,
		       uint32_t stack);

/* Those that still wait take the lender that is nearest in length, if their kernel has any. */
void launch_stacks_flush(struct launch_stacks *stacks);
