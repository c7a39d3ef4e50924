/*
 * The line of a stack that its user can change: the innermost outside of runtimes, drivers and
 * frameworks. Where a stack has none, it is the innermost of the most telling kind that it has.
 */
#pragma once

#include "profile/profile.h"

/* Texts of the struct own_code, or 0. */
struct own_line {
	uint32_t line; /* "forward (model.py:12) < its caller", or "[no launch stack]" */
	uint32_t call; /* what that had called, and the system call: "__next__, in futex" */
	bool is_own;   /* or of a package; false if the line is only the most telling of others */
};

/* Start with { .profile = ... }. It fills as it is used. */
struct own_code {
	const struct profile *profile;
	struct pool texts;
	VEC(struct own_stack) stacks;
	vec_u32 origins; /* by the profile's lines */
};

void own_code_deinit(struct own_code *code);
struct own_line own_code_find(struct own_code *code, uint32_t stack_id);
