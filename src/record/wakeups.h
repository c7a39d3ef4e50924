/* Joins each wait's stack to that of the task that ended it. */
#pragma once

#include "record/pending_sample.h"

/* The last waker of one thread. */
struct last_waker {
	uint64_t time_ns;
	uint32_t marker, stack; /* a location and a stack of the profile */
};

/* Start with { .profile = ... }. */
struct wakeups {
	struct profile *profile;
	VEC(struct last_waker) wakers;
	struct intmap numbers; /* of those, by the id of the woken thread */
	struct intmap markers; /* locations, by their names */
	vec_u32 frames;	       /* scratch */
};

void wakeups_deinit(struct wakeups *wakeups);

/*
 * Cuts a sample of WAKER_STREAM down to what did the waking: an interrupt only borrows a task.
 * Returns false if its frames do not tell.
 */
bool wakeups_isolate_waker(const kernel_ranges *ranges, struct event *event);

void wakeups_note_waker(struct wakeups *wakeups, const struct resolved_sample *waker,
			uint32_t stack);

/* The stack of a wait, with its waker's on top. */
uint32_t wakeups_join(struct wakeups *wakeups, const struct event *wait, uint32_t stack);
