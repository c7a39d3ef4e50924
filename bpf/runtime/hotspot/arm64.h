/*
 * What HotSpot's arm64 code does to the stack before a frame is complete, and after. Each
 * hotspot_plan_*() returns 0 where it cannot tell.
 */
#pragma once

#include "bpf/runtime/hotspot/state.h"

enum {
	HOTSPOT_METHOD_REGISTER = 12,
	HOTSPOT_BYTECODE_REGISTER = 22,
};

/* Where code between two frames may keep the return address, and the caller's stack pointer. */
#define HOTSPOT_RETURN_REGISTERS REGISTER_LINK
#define HOTSPOT_SP_REGISTERS 19, 13, 20, 9

#define HOTSPOT_BYTECODE_SLOT 9
#define HOTSPOT_OLD_BYTECODE_SLOT 7 /* in Java 8 */

#define HOTSPOT_ADD_TO_SP 0x910003ffu
#define HOTSPOT_SUBTRACT_FROM_SP 0xd10003ffu
#define HOTSPOT_MAX_IMMEDIATE 4095

/* With -XX:UseBranchProtection, it is signed. */
WALK_INLINE __u64 hotspot_strip(__u64 return_address)
{
	return return_address & ((1ull << 48) - 1);
}

WALK_INLINE __u64 hotspot_frameless_return(struct hotspot_walk *walk)
{
	return hotspot_strip(walk->registers.value[REGISTER_LINK]);
}

WALK_INLINE int hotspot_plan_frameless(struct hotspot_walk *walk)
{
	walk->saved_words[1] = hotspot_frameless_return(walk);
	return hotspot_plan(walk, walk->sp, HOTSPOT_SAVED_NOTHING);
}

WALK_INLINE int hotspot_changes_sp(__u32 word)
{
	return (word & 0xbf80001f) == 0x9100001f || /* add or sub, of an immediate */
	       (word & 0xbfe0001f) == 0x8b20001f || /* or of a register */
	       (word & 0x3a8003e0) == 0x288003e0 || /* a pair's load or store, with write-back */
	       (word & 0x3b2007e0) == 0x380007e0;   /* or one register's */
}

/* ret, br or b. */
WALK_INLINE int hotspot_ends_block(__u32 word)
{
	return (word & 0xffbffc1f) == 0xd61f0000 || word >> 26 == 5;
}

/* For an interrupted nmethod, whose code is read. */
WALKER_GLOBAL int hotspot_plan_compiled(struct hotspot_walk *walk, __u64 size, int is_in_prologue)
{
	if (!WALKER_MAY_RUN(hotspot, walk))
		return 0;
	const __u32 *at = &walk->code.instructions[2 * HOTSPOT_CODE_BEFORE];
	__u32 amount = (size & mask_if_at_most(size, HOTSPOT_MAX_IMMEDIATE)) << 10;

	for (int back = 1; back <= 2 * HOTSPOT_CODE_BEFORE; back++) {
		__u32 word = at[-back];

		if (hotspot_ends_block(word))
			break;
		if (!hotspot_changes_sp(word))
			continue;
		if (word == (HOTSPOT_ADD_TO_SP | amount))
			return hotspot_plan_frameless(walk);
		if (word != (HOTSPOT_SUBTRACT_FROM_SP | amount))
			return 0;
		/* The next instruction stores the two registers. */
		hotspot_plan_frameless(walk);
		return hotspot_plan(walk, walk->sp + size,
				    back == 1 ? HOTSPOT_SAVED_NOTHING : HOTSPOT_SAVED_BOTH);
	}
	for (int ahead = 0; ahead < 2 * (HOTSPOT_CODE_WORDS - HOTSPOT_CODE_BEFORE); ahead++) {
		if (hotspot_ends_block(at[ahead]))
			break;
		if (!hotspot_changes_sp(at[ahead]))
			continue;
		if (at[ahead] == (HOTSPOT_SUBTRACT_FROM_SP | amount))
			return hotspot_plan_frameless(walk);
		if (at[ahead] != (HOTSPOT_ADD_TO_SP | amount))
			return 0;
		break;
	}
	return !is_in_prologue && hotspot_plan(walk, walk->sp + size, HOTSPOT_SAVED_BOTH);
}

/* Of the call before the code that was read, at that address; 0 if the code does not tell. */
WALK_INLINE __u64 hotspot_call_target(const struct hotspot_walk *walk, __u64 address)
{
	const __u32 *call = &walk->code.instructions[2 * HOTSPOT_CODE_BEFORE - 1];

	if (*call >> 26 == 0x25) /* bl */
		return address - 4 + ((__s32)(*call << 6) >> 4);
	if ((*call & 0xfffffc1f) != 0xd63f0000) /* blr */
		return 0;
	if ((call[-2] & 0x9f000000) == 0x90000000) { /* adrp; add */
		__s64 pages = (__s32)((call[-2] >> 5 << 2 | (call[-2] >> 29 & 3)) << 11) >> 11;

		return ((address - 12) & ~4095ull) + 4096 * pages + (call[-1] >> 10 & 4095);
	}
	/* movz; movk; movk */
	return (__u64)(__u16)(call[-1] >> 5) << 32 | (__u64)(__u16)(call[-2] >> 5) << 16 |
	       (__u16)(call[-3] >> 5);
}

/*
 * Whether the interpreter's entry code, which was interrupted, may go by the frame in `slots`. If
 * that is still the caller's, the sample counts for the call.
 */
WALK_INLINE int hotspot_entry_may_be_complete(struct hotspot_walk *walk)
{
	__u64 link = hotspot_frameless_return(walk);

	return hotspot_is_in_interpreter(walk, link) ||
	       (link == hotspot_strip(walk->slots[HOTSPOT_FRAME_WORDS - 1]) &&
		walk->slots[HOTSPOT_FRAME_WORDS - 3] > walk->fp);
}

/* Returns the return address, with the plan for all else. An interpreted caller needs no sp. */
WALK_INLINE __u64 hotspot_plan_entry(struct hotspot_walk *walk)
{
	__u64 link = hotspot_frameless_return(walk);

	if (link == hotspot_strip(walk->slots[HOTSPOT_FRAME_WORDS - 1]) &&
	    walk->slots[HOTSPOT_FRAME_WORDS - 5] == walk->registers.value[HOTSPOT_METHOD_REGISTER])
		hotspot_plan_by_fp(walk);
	else
		hotspot_plan_frameless(walk);
	return hotspot_is_in_interpreter(walk, link) ? link : 0;
}
