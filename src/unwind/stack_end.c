#include "unwind/stack_end.h"

static const struct {
	const char *reason, *remedy;
} ends[STACK_END_COUNT] = {
	[STACK_WHOLE] = { "whole", "" },
	[STACK_TOO_DEEP] = { "deeper than --max-depth", " (raise it)" },
	[STACK_KERNEL_TOO_DEEP] = { "kernel stack too deep",
				    " (raise kernel.perf_event_max_stack)" },
	[STACK_NO_CFI] = { "no unwind information", "" },
	[STACK_BAD_CFI] = { "unusable unwind information", "" },
	[STACK_BAD_RETURN] = { "bad return address", "" },
	[STACK_NOT_COPIED] = { "stack not readable", "" },
	[STACK_NO_ROOM] = { "no room to copy the stack", " (raise --buffer-size, or lower -F)" },
	[STACK_NO_FILE] = { "object file not available", "" },
	[STACK_UNMAPPED] = { "code in no known mapping", "" },
	[STACK_MAPPINGS_CHANGED] = { "mappings changed", "" },
	[STACK_MAPPINGS_UNKNOWN] = { "mappings unknown", "" },
	[STACK_32_BIT] = { "32-bit process", "" },
	[STACK_MEMORY_LOCKED] = { "memory is locked",
				  " (a thread is stuck with the process's mmap lock)" },
	[STACK_COPY_CUT] = { "deeper than perf's copy",
			     " (raise --stack-size, or for perf.data the size in --call-graph dwarf,65528)" },
	[STACK_CHAIN_ENDS] = { "frame pointers end", " (record with --call-graph dwarf)" },
	[STACK_CHAIN_SKIPS] = { "frame pointers may skip a caller",
				" (record with ctprof, or outside JIT code with --call-graph dwarf)" },
	[STACK_NO_CHAIN] = { "recorded without a call graph", " (record with --call-graph dwarf)" },
	[STACK_FOREIGN] = { "another architecture or a guest", "" },
	[STACK_LANDING] = { "landing an exception", "" },
	[STACK_IN_HEAP] = { "a virtual thread's older frames are in the heap", "" },
#define WALKER(name, title)                                                                        \
	[STACK_TOO_DEEP_IN_##name] = { title " stack too deep", "" },                              \
	[STACK_LACKS_##name] = { title " frames missing", "" },
#include "walkers.inc"
#undef WALKER
};

const char *stack_end_reason(enum stack_end end)
{
	return ends[end].reason;
}

const char *stack_end_remedy(enum stack_end end)
{
	return ends[end].remedy;
}
