/* Finds the parts that a compiler has moved out of a function, without their symbols. */
#pragma once

#include "unwind/info.h"
#include "unwind/sections.h"

/* Appends the parts to which the function jumps with its frame in place. Only x86-64 has any. */
void split_parts_find(struct unwind_info *info, struct code_range function, code_ranges *parts);
