/*
 * What HotSpot's x86-64 code does to the stack before a frame is complete, and after. Instructions
 * are matched as little-endian words, so their bytes read from right to left. Each hotspot_plan_*()
 * returns 0 where it cannot tell.
 */
#pragma once

#include "bpf/runtime/hotspot/state.h"

/* By DWARF's numbers. */
enum {
	HOTSPOT_RAX = 0,
	HOTSPOT_METHOD_REGISTER = 3,
	HOTSPOT_BYTECODE_REGISTER = 13, /* between two frames, it has the caller's stack pointer */
};

/* Where code between two frames may keep the return address, and the caller's stack pointer. */
#define HOTSPOT_RETURN_REGISTERS HOTSPOT_RAX, 13, 5
#define HOTSPOT_SP_REGISTERS 13, 3, 11

#define HOTSPOT_BYTECODE_SLOT 8 /* and one less in Java 8 */
#define HOTSPOT_OLD_BYTECODE_SLOT 7
#define HOTSPOT_MAX_PROLOGUE 40 /* from its `sub rsp` on */
#define HOTSPOT_MAX_ARGUMENTS_SIZE (1 << 20)

#define HOTSPOT_STARTS(word, bytes, size) (((word) & ((1ull << 8 * (size)) - 1)) == (bytes))

WALK_INLINE __u64 hotspot_strip(__u64 return_address)
{
	return return_address;
}

WALK_INLINE int hotspot_plan_frameless(struct hotspot_walk *walk)
{
	return hotspot_plan(walk, walk->sp + 8, HOTSPOT_SAVED_RETURN);
}

/* The return address, if there is no frame. */
WALK_INLINE __u64 hotspot_frameless_return(struct hotspot_walk *walk)
{
	hotspot_read_stack(walk, walk->saved_words, 8, walk->sp);
	return walk->saved_words[0];
}

/* `sub rsp` with a byte or a double word. */
WALK_INLINE int hotspot_is_allocation(__u64 word)
{
	return (word & 0xfffdff) == 0xec8148;
}

/* Whether the return address is on top of the stack, before the prologue or after the epilogue. */
WALK_INLINE int hotspot_has_no_frame(__u64 before, __u64 at)
{
	if (HOTSPOT_STARTS(at, 0xc3, 1) || HOTSPOT_STARTS(at, 0x55, 1)) /* ret; push rbp */
		return 1;
	if ((at & 0x80000000ffffff) == 0x80000000248489) /* mov [rsp - N], eax: a probe */
		return 1;
	if ((at & 0x3fffff) == 0x273b49) /* cmp rsp, [r15 + N]: the poll since Java 16 */
		return 1;
	if ((at & 0xff00000000f0ff) == 0xc300000000800f) /* jcc; ret */
		return 1;
	if (HOTSPOT_STARTS(before >> 8, 0xa73b49, 3) && HOTSPOT_STARTS(at, 0x820f, 2))
		return 1;		       /* that cmp; jb: for a reserved stack area */
	if (HOTSPOT_STARTS(at, 0xc3028541, 4)) /* test [r10], eax; ret: the earlier poll */
		return 1;
	if (before >> 56 == 0xc9 && (at & 0xfffdff) == 0x7f8149) /* leave; cmp [r15 + N], 0 */
		return 1;
	/* After add rsp, N; pop rbp. */
	return (before >> 24 & 0xff00ffffff) == 0x5d00c48348 ||
	       (before & 0xffff000000ffffff) == 0x5d00000000c48148;
}

/* For an interrupted nmethod, whose code is read. */
WALKER_GLOBAL int hotspot_plan_compiled(struct hotspot_walk *walk, __u64 size, int is_in_prologue)
{
	if (!WALKER_MAY_RUN(hotspot, walk))
		return 0;
	__u64 before = walk->code.words[HOTSPOT_CODE_BEFORE - 1];
	__u64 at = walk->code.words[HOTSPOT_CODE_BEFORE];
	__u64 is_after_push = before >> 56 == 0x55;

	if (hotspot_has_no_frame(before, at))
		return hotspot_plan_frameless(walk);
	/* At pop rbp; or after push rbp, at mov rbp, rsp or at the allocation of the rest. */
	if (HOTSPOT_STARTS(at, 0x5d, 1) || (is_after_push && HOTSPOT_STARTS(at, 0xec8b48, 3)) ||
	    (hotspot_is_allocation(at) && (__u8)(at >> 24) == (__u8)(size - 16) &&
	     (is_after_push || before >> 32 == 0xec8b4855)))
		return hotspot_plan(walk, walk->sp + 16, HOTSPOT_SAVED_BOTH);
	/* C1 pushes the arguments of a type check: at any push or pop, or at a call after one. */
	if (!is_in_prologue)
		return (at & 0xf0) != 0x50 && (at & 0xf0ff) != 0x5041 &&
		       !(HOTSPOT_STARTS(at, 0xe8, 1) && before >> 59 == 0x50 >> 3) &&
		       hotspot_plan(walk, walk->sp + size, HOTSPOT_SAVED_BOTH);
	__u64 word = at;

	for (int back = 1; back <= HOTSPOT_MAX_PROLOGUE; back++) {
		word = word << 8 | walk->code.bytes[8 * HOTSPOT_CODE_BEFORE - back];
		/* Without a probe, C2 allocates all at once, and then has mov [rsp + N], rbp. */
		if (hotspot_is_allocation(word))
			return hotspot_plan(walk, walk->sp + size,
					    (at & 0xff3fffff) == 0x242c8948 ? HOTSPOT_SAVED_RETURN
									    : HOTSPOT_SAVED_BOTH);
	}
	return hotspot_plan_frameless(walk);
}

/* Of the call before the code that was read, at that address; 0 if the code does not tell. */
WALK_INLINE __u64 hotspot_call_target(const struct hotspot_walk *walk, __u64 address)
{
	__u64 last = walk->code.words[HOTSPOT_CODE_BEFORE - 1];

	if (last >> 40 == 0xd2ff41) /* mov r10, N; call r10 */
		return last << 24 | walk->code.words[HOTSPOT_CODE_BEFORE - 2] >> 40;
	return (__u8)(last >> 24) == 0xe8 ? address + (__s32)(last >> 32) : 0;
}

/* Whether the interpreter's entry code, which was interrupted, has the frame in `slots` complete.
 */
WALK_INLINE int hotspot_entry_may_be_complete(const struct hotspot_walk *walk)
{
	return walk->fp - walk->sp > 8ull * hotspot_offsets_of(walk)->bytecode_slot;
}

/*
 * That code pops the return address into rax, pushes the locals, and then the address again and the
 * rest of the frame. Returns the address, with the plan for all else.
 */
WALK_INLINE __u64 hotspot_plan_entry(struct hotspot_walk *walk)
{
	__u64 caller_sp = walk->registers.value[HOTSPOT_BYTECODE_REGISTER];
	__u64 *words = walk->saved_words;

	if (!hotspot_entry_may_be_complete(walk)) {
		hotspot_plan_by_fp(walk);
		walk->caller_sp =
			walk->fp == walk->sp ? caller_sp : walk->slots[HOTSPOT_FRAME_WORDS - 3];
		return walk->slots[HOTSPOT_FRAME_WORDS - 1];
	}
	hotspot_plan(walk, caller_sp, HOTSPOT_SAVED_NOTHING);
	if (caller_sp - walk->sp > HOTSPOT_MAX_ARGUMENTS_SIZE ||
	    hotspot_read_stack(walk, words, 16, walk->sp))
		return 0;
	if (hotspot_is_in_cache(walk, words[0]))
		return words[0];
	return words[0] == walk->fp ? words[1] : walk->registers.value[HOTSPOT_RAX];
}
