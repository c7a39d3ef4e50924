/* Where the functions around some addresses start and end. */
#pragma once

#include "symbol/worker/protocol.h"
#include "unwind/info.h"

/*
 * One for each ELF address, by the symbols, or else by the CFI. It is all zeros where neither
 * tells. The caller frees them.
 */
struct extent *extents_find(const struct object *object, struct unwind_info *info,
			    const vec_u64 *addresses);
