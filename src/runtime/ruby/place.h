/* Puts a thread's Ruby frames among its native ones, in the order of the calls. */
#pragma once

#include "runtime/ruby/build.h"
#include "walker/watch.h"

typedef VEC(uint8_t) ruby_roles; /* an enum role for each native frame */

/* Both stacks are leaf first. */
struct ruby_mix {
	const struct interpreter *interpreter;
	const struct native_stack *stack;
	const struct walked_stack *walked; /* or NULL */
	bool shows_interpreter;
	ruby_roles *roles; /* scratch */
};

void ruby_place_frames(const struct ruby_mix *mix, struct placement *placement);

/* The address in one of a section's first frames, or 0. */
uint64_t ruby_anchor(const struct walked_stack *walked, size_t index);
