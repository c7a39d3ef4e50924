/* Finds the parts that a compiler has moved out of a function, without their symbols. */
#pragma once

#include "unwind/info.h"

struct code_range {
	uint64_t start, end;
};

typedef VEC(struct code_range) code_ranges;

/* Appends the parts to which the function jumps with its frame in place. Only x86-64 has any. */
void split_parts_find(struct unwind_info *info, struct code_range function, code_ranges *parts);
