/* Whether a stack reaches its root and, if not, why. */
#pragma once

enum stack_end {
	STACK_WHOLE,
	STACK_TOO_DEEP,
	STACK_KERNEL_TOO_DEEP,
	STACK_NO_CFI,
	STACK_BAD_CFI,
	STACK_BAD_RETURN,
	STACK_NOT_COPIED,
	STACK_NO_ROOM,
	STACK_NO_FILE,
	STACK_UNMAPPED,
	STACK_MAPPINGS_CHANGED,
	STACK_MAPPINGS_UNKNOWN,
	STACK_32_BIT,
	STACK_MEMORY_LOCKED,
	STACK_COPY_CUT,
	STACK_CHAIN_ENDS,
	STACK_CHAIN_SKIPS,
	STACK_NO_CHAIN,
	STACK_FOREIGN,
	STACK_IN_HEAP,
	STACK_LANDING,
#define WALKER(name, title) STACK_TOO_DEEP_IN_##name, STACK_LACKS_##name,
#include "walkers.inc"
#undef WALKER
	STACK_END_COUNT,
};

/* Released text: it is in profiles and in --stats. */
const char *stack_end_reason(enum stack_end end);

/* What the user can do about it, as " (raise it)"; or "". */
const char *stack_end_remedy(enum stack_end end);
