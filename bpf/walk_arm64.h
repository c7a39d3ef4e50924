/* The step from a frame to its caller on arm64, where the return address may be in a register. */
#pragma once

#include "walk_state.h"

WALK_INLINE enum walk_end walk_leave_signal_frame(struct walk *walk)
{
	struct {
		__u64 go, fp, link, sp, ip;
	} saved;

	if (walk_read_memory(&saved, sizeof(saved), walk->sp + SIGNAL_CONTEXT(REGISTER_GO)) ||
	    saved.ip > FRAME_ADDRESS)
		return WALK_BAD_STACK;
	walk->frame = saved.ip | FRAME_EXACT;
	walk->sp = saved.sp;
	walk->fp = saved.fp;
	walk->link = saved.link;
	walk->go_anchor = saved.go;
	return WALK_GOES_ON;
}

/* The goroutine of the thread on which `g` runs, if that is a `g` at all. */
WALK_INLINE int walk_find_goroutine(__u64 g, struct rule rule, __u64 *goroutine)
{
	__u64 thread, own;

	return walk_peek(g + GO_THREAD, &thread) && walk_peek(thread, &own) &&
	       walk_peek(thread + rule.go.goroutine, goroutine) && (g == own || g == *goroutine);
}

WALK_INLINE enum walk_end walk_to_goroutine(struct walk *walk, struct rule rule)
{
	__u64 pointer, g[GO_SAVED_IP / 8 + 1], sp = walk->sp, ip, link = 0;

	/* C code has other uses for the register, so Go leaves the `g` on the stack as it calls C.
	 */
	if (!walk_find_goroutine(walk->go_anchor, rule, &pointer) &&
	    !(walk_peek(sp, &pointer) && walk_find_goroutine(pointer, rule, &pointer)))
		return WALK_STOPPED;
	if (!pointer)
		return WALK_AT_ROOT;
	if (walk_read_memory(g, sizeof(g), pointer))
		return WALK_STOPPED;
	int has_switched = sp < g[GO_STACK_LOW / 8] || sp >= g[GO_STACK_HIGH / 8];

	if (has_switched)
		sp = g[GO_SAVED_SP / 8];
	if (rule.kind == RULE_GO_GROW) {
		ip = g[GO_SAVED_IP / 8];
		if (!has_switched || !walk_peek(pointer + rule.go.saved_link, &link))
			return WALK_STOPPED;
	} else {
		if (!walk_peek(sp, &ip))
			return WALK_STOPPED;
		sp += 8 * (__u64)rule.fp_slot;
	}
	if (sp <= g[GO_STACK_LOW / 8] || sp > g[GO_STACK_HIGH / 8] || ip - 1 >= FRAME_ADDRESS)
		return WALK_STOPPED;
	walk->frame = ip;
	walk->sp = sp;
	walk->link = link;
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

WALK_INLINE __u64 walk_link_slot(struct link_frame link, __u64 base)
{
	__s64 slot = link.slot, is_below_cfa = slot >> 63;

	OPAQUE(is_below_cfa); /* a branch would double the verifier's paths */
	return base + 8 * (slot + (link.words & is_below_cfa));
}

/* Moves to the caller. On failure the registers stay, for user space to go on from. */
WALK_INLINE enum walk_end walk_apply(struct walk *walk, struct rule rule)
{
	if (rule.kind != RULE_SP && rule.kind != RULE_FP)
		return walk_apply_special(walk, rule);
	__u64 fp = walk->fp, ip = walk->link, flags = rule.guessed ? FRAME_GUESSED : 0;
	__u64 base = rule.kind == RULE_SP ? walk->sp : fp, cfa = base + 8 * (__u64)rule.link.words;
	__u64 slot = walk_link_slot(rule.link, base);

	if ((flags && cfa < walk->sp + 8 * (__u64)rule.link.saves_link) ||
	    (rule.link.saves_fp && !walk_read_word(walk, slot - 8, &fp)) ||
	    (rule.link.saves_link && !walk_read_word(walk, slot, &ip)))
		return WALK_BAD_STACK;
	ip &= ~walk->signature_bits;
	if (ip > FRAME_ADDRESS)
		return WALK_BAD_STACK;
	if (!ip)
		return flags || !rule.link.saves_link ? WALK_BAD_STACK : WALK_AT_ZERO;
	walk->frame = ip | flags;
	walk->sp = cfa;
	walk->fp = fp;
	walk->link = 0;
	return WALK_GOES_ON;
}

WALK_INLINE int walk_is_plain(struct rule rule)
{
	return (rule.kind == RULE_SP || rule.kind == RULE_FP) && rule.link.saves_link;
}

/* Returns the return address, or 0 and changes nothing unless all is as usual and in the window. */
WALK_INLINE __u64 walk_plain_step(struct walk *walk, const struct rule *rule, __u64 sp,
				  __u64 *caller_sp)
{
	struct link_frame link = rule->link;
	__u64 base = rule->kind == RULE_SP ? sp : walk->fp, cfa = base + 8 * (__u64)link.words;
	__u64 slot = walk_link_slot(link, base);

	if ((base & 7) || cfa <= sp || slot >= walk->window_end || slot <= walk->window_start)
		return 0;
	__u64 ip = walk_window_word(walk, slot) & ~walk->signature_bits;

	if (ip - 1 >= FRAME_ADDRESS)
		return 0;
	if (link.saves_fp)
		walk->fp = walk_window_word(walk, slot - 8);
	walk->link = 0;
	*caller_sp = cfa;
	return ip;
}
