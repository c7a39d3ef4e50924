/* Where a thread waits. Every such stack ends in the scheduler, so its leaf would tell nothing. */
#pragma once

#include "analysis/own_code.h"

/* The texts are those of the finder's `code`, or 0. */
struct wait_site {
	uint32_t function, file; /* the program's own innermost function, or the next best */
	uint32_t line;
	uint32_t call;	      /* what that had called, such as Queue.get */
	uint32_t system_call; /* or what else took it into the kernel, such as a page fault */
	uint32_t in;	      /* both in a few words: "Queue.get (futex)" */
	bool is_lock;	      /* that the program asks for */
	bool is_idle;	      /* in Go's scheduler, which has no goroutine for the thread */
	bool is_in_kernel;    /* it has no frame in user space */

	/* For a stack with a [woken by THREAD], or [not woken], for which `waker` is 0. All of the
	 * above is then of the waker. */
	bool is_wakeup;
	uint32_t waker, waiter_stack;
};

/* Start with { .code.profile = ... }. It fills as it is used. */
struct wait_finder {
	struct own_code code;
	vec_u32 by_stack; /* a number among the paths, from 1 */
	VEC(struct wait_path) paths;
	vec_u32 causes; /* by the string of a function's name */
};

void wait_finder_deinit(struct wait_finder *finder);
struct wait_site wait_site_find(struct wait_finder *finder, uint32_t stack);
