/*
 * The steps that are not from a frame to its caller: out of a signal handler, and from the stack of
 * Go's runtime to a goroutine's. The architecture supplies the two functions declared first.
 */
#pragma once

#include "bpf/unwind/walk_state.h"

WALK_INLINE enum walk_end walk_leave_signal_frame(struct walk *walk);
WALK_INLINE enum walk_end walk_to_goroutine(struct walk *walk, struct rule rule);

/* The start of Go's `g`. */
struct goroutine {
	__u64 stack_low, stack_high;
	__u64 unused[4];
	__u64 thread; /* its `m`, whose first word is the thread's own `g` */
	__u64 saved_sp, saved_ip;
};

#define GO_THREAD __builtin_offsetof(struct goroutine, thread)

WALK_INLINE int walk_is_off_goroutine(const struct walk *walk, const struct goroutine *g)
{
	return walk->sp < g->stack_low || walk->sp >= g->stack_high;
}

WALK_INLINE enum walk_end walk_enter_goroutine(struct walk *walk, const struct goroutine *g,
					       __u64 ip, __u64 sp)
{
	if (sp <= g->stack_low || sp > g->stack_high || ip - 1 >= FRAME_ADDRESS)
		return WALK_STOPPED;
	walk->frame = ip;
	walk->sp = sp;
	walk->needs_more_than_stack = 1;
	return WALK_GOES_ON;
}

/* For the rules that give no CFA. */
WALK_INLINE enum walk_end walk_apply_special(struct walk *walk, struct rule rule)
{
	if (rule.kind == RULE_SIGNAL)
		return walk_leave_signal_frame(walk);
	if (rule.kind == RULE_GO_CALL || rule.kind == RULE_GO_GROW)
		return walk_to_goroutine(walk, rule);
	return rule.kind == RULE_STOP ? WALK_STOPPED : WALK_COMPLEX_RULE;
}
