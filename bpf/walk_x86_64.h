/* The step from a frame to its caller on x86-64, where the return address lies below the CFA. */
#pragma once

#include "walk_state.h"

WALK_INLINE enum walk_end walk_leave_signal_frame(struct walk *walk)
{
	__u64 fp, sp, ip;

	if (!walk_read_word(walk, walk->sp + SIGNAL_CONTEXT_FP, &fp) ||
	    !walk_read_word(walk, walk->sp + SIGNAL_CONTEXT_SP, &sp) ||
	    !walk_read_word(walk, walk->sp + SIGNAL_CONTEXT_IP, &ip) || ip > FRAME_ADDRESS)
		return WALK_BAD_STACK;
	walk->frame = ip | FRAME_EXACT;
	walk->sp = sp;
	walk->fp = fp;
	return WALK_GOES_ON;
}

WALK_INLINE enum walk_end walk_to_goroutine(struct walk *walk, struct rule rule)
{
	__u64 pointer, g[GO_SAVED_IP / 8 + 1], sp = walk->sp, ip;

	if (!walk_peek(walk->go_anchor + rule.go.current, &pointer) ||
	    !walk_peek(pointer + GO_THREAD, &pointer) ||
	    !walk_peek(pointer + rule.go.goroutine, &pointer))
		return WALK_STOPPED;
	if (!pointer)
		return WALK_AT_ROOT;
	if (walk_read_memory(g, sizeof(g), pointer))
		return WALK_STOPPED;
	int has_switched = sp < g[GO_STACK_LOW / 8] || sp >= g[GO_STACK_HIGH / 8];

	if (has_switched && rule.kind == RULE_GO_GROW) {
		sp = g[GO_SAVED_SP / 8];
		ip = g[GO_SAVED_IP / 8];
	} else {
		sp = (has_switched ? g[GO_SAVED_SP / 8] : sp) + 8 * (__u64)rule.fp_slot + 8;
		if (!walk_peek(sp - 8, &ip))
			return WALK_STOPPED;
	}
	if (sp <= g[GO_STACK_LOW / 8] || sp > g[GO_STACK_HIGH / 8] || ip - 1 >= FRAME_ADDRESS)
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

/* Moves to the caller. On failure the registers stay, for user space to go on from. */
WALK_INLINE enum walk_end walk_apply(struct walk *walk, struct rule rule)
{
	__u64 cfa, ip, fp = walk->fp, fp_address = 0;
	__u64 flags = rule.guessed ? FRAME_GUESSED : 0;

	if (rule.kind == RULE_SP) {
		cfa = walk->sp + rule.offset;
	} else if (rule.kind == RULE_FP) {
		cfa = fp + rule.offset;
	} else if (rule.kind == RULE_PLT) {
		cfa = walk->sp + ((__s32)(walk->frame & 15) >= rule.offset ? 16 : 8);
	} else if (rule.kind == RULE_AT_SP) {
		if (!walk_read_word(walk, walk->sp + rule.offset, &cfa))
			return WALK_BAD_STACK;
		cfa += 8;
	} else if (rule.kind == RULE_AT_FP) {
		if (!walk_read_word(walk, fp + rule.offset, &cfa))
			return WALK_BAD_STACK;
		fp_address = fp;
	} else {
		return walk_apply_special(walk, rule);
	}
	if (rule.fp_slot)
		fp_address = cfa - 8 * (__u64)rule.fp_slot;
	if ((flags && cfa <= walk->sp) || (fp_address && !walk_read_word(walk, fp_address, &fp)) ||
	    !walk_read_word(walk, cfa - 8, &ip) || ip > FRAME_ADDRESS)
		return WALK_BAD_STACK;
	if (!ip)
		return flags ? WALK_BAD_STACK : WALK_AT_ZERO;
	walk->frame = ip | flags;
	walk->sp = cfa;
	walk->fp = fp;
	return WALK_GOES_ON;
}

WALK_INLINE int walk_is_plain(struct rule rule)
{
	return rule.kind == RULE_SP || rule.kind == RULE_FP;
}

/* Returns the return address, or 0 and changes nothing unless all is as usual and in the window. */
WALK_INLINE __u64 walk_plain_step(struct walk *walk, const struct rule *rule, __u64 sp,
				  __u64 *caller_sp)
{
	__u64 cfa = (rule->kind == RULE_SP ? sp : walk->fp) + rule->offset;

	if ((cfa & 7) || cfa <= sp || cfa > walk->window_end || cfa <= walk->window_start)
		return 0;
	__u64 ip = walk_window_word(walk, cfa - 8);

	if (ip - 1 >= FRAME_ADDRESS)
		return 0;
	if (rule->fp_slot) {
		__u64 fp_address = cfa - 8 * (__u64)rule->fp_slot;

		if (fp_address < walk->window_start)
			return 0;
		walk->fp = walk_window_word(walk, fp_address);
	}
	*caller_sp = cfa;
	return ip;
}
