/*
 * The step from a frame in HotSpot's code cache to its caller. It is compiled into the BPF program,
 * and into user space, which takes over where a frame is in an unusual state.
 */
#pragma once

#if defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#include "bpf/runtime/hotspot/arm64.h"
#else
#include "bpf/runtime/hotspot/x86_64.h"
#endif

/* Indexes in `slots`, which ends with an interpreted frame's saved fp and return address. */
enum {
	HOTSPOT_FP_SLOT = HOTSPOT_FRAME_WORDS - 2,
	HOTSPOT_CALLER_SP_SLOT = HOTSPOT_FP_SLOT - 1,
	HOTSPOT_METHOD_SLOT = HOTSPOT_FP_SLOT - 3,
};

/* The first eight bytes of blobs' names. */
#define HOTSPOT_VTABLE_STUBS 0x6320656c62617476ull  /* "vtable c" */
#define HOTSPOT_INLINE_CACHES 0x6143656e696c6e49ull /* "InlineCa" */
#define HOTSPOT_ADAPTERS 0x204932432f433249ull	    /* "I2C/C2I " */
#define HOTSPOT_STUB_ROUTINES 0x74756f5262757453ull /* "StubRout" */
#define HOTSPOT_UPCALL_STUB                                                                        \
	0x6c6c61637075ull /* "upcall", or with a capital: native code calls Java */

/* A plan that gives 0 or 1 means one of the first two. */
enum hotspot_outcome {
	HOTSPOT_IN_DOUBT,
	HOTSPOT_STEPPED,
	HOTSPOT_AT_BARRIER, /* a virtual thread's older frames are in the Java heap */
};

WALK_INLINE void hotspot_note(struct hotspot_walk *walk, __u64 address, enum hotspot_kind kind,
			      __u64 place, __u32 check)
{
	walk->note =
		(struct walked_frame){ (address & ~HOTSPOT_KIND_MASK) | kind, (__s32)place, check };
}

WALK_INLINE int hotspot_has_bytecode(const struct hotspot_walk *walk, __u64 address)
{
	return address - walk->bytecodes <= walk->bytecode_size;
}

/* Whether the code after a method's last bytecode may have popped its frame already. */
WALK_INLINE int hotspot_may_return_to_compiled(struct hotspot_walk *walk)
{
	__u64 top = hotspot_frameless_return(walk);
	__u64 popped = walk->registers.value[HOTSPOT_BYTECODE_REGISTER];

	return (hotspot_is_in_cache(walk, top) && !hotspot_is_in_interpreter(walk, top)) ||
	       (hotspot_is_in_cache(walk, popped) && !hotspot_is_in_interpreter(walk, popped));
}

/* The running method has its bytecode's address in a register, and saves that for calls. */
WALKER_GLOBAL int hotspot_plan_interpreted(struct hotspot_walk *walk)
{
	if (!WALKER_MAY_RUN(hotspot, walk))
		return 0;
	const struct hotspot_process *process = hotspot_process_of(walk);
	__u64 offset = hotspot_cache_offset(walk, walk->frame & FRAME_ADDRESS);
	__u64 bytecode = walk->registers.value[HOTSPOT_BYTECODE_REGISTER];

	hotspot_read_stack(walk, walk->slots, sizeof(walk->slots),
			   walk->fp - 8ull * HOTSPOT_FP_SLOT);
	int has_method = hotspot_find_method(walk, walk->slots[HOTSPOT_METHOD_SLOT]);

	if (walk->frame & FRAME_EXACT && offset >= process->entries_start) {
		/* While it is reloaded, it points at the header before the bytecodes. */
		int is_running = has_method &&
				 (hotspot_has_bytecode(walk, bytecode) ||
				  bytecode + process->offsets.const_method_size == walk->bytecodes);

		if (offset >= process->entries_end) {
			if (!is_running && hotspot_may_return_to_compiled(walk))
				return 0;
		} else if (!is_running || !hotspot_entry_may_be_complete(walk)) {
			__u64 method = walk->registers.value[HOTSPOT_METHOD_REGISTER];

			if (hotspot_find_method(walk, method))
				hotspot_note(walk, method, HOTSPOT_INTERPRETED, 0, walk->check);
			walk->saved_words[1] = hotspot_plan_entry(walk);
			return walk->saved_words[1] != 0;
		}
	}
	if (!has_method || walk->fp < walk->sp)
		return 0;
	__u64 slot = HOTSPOT_FP_SLOT - process->offsets.bytecode_slot;

	OPAQUE(slot);
	if (!hotspot_has_bytecode(walk, bytecode) && slot < HOTSPOT_FP_SLOT)
		bytecode = walk->slots[slot];
	bytecode -= walk->bytecodes;
	hotspot_note(walk, walk->slots[HOTSPOT_METHOD_SLOT], HOTSPOT_INTERPRETED,
		     bytecode | ~mask_if_at_most(bytecode & FRAME_ADDRESS, walk->bytecode_size),
		     walk->check);
	walk->saved_words[0] = walk->slots[HOTSPOT_FP_SLOT];
	walk->saved_words[1] = walk->slots[HOTSPOT_FP_SLOT + 1];
	hotspot_plan(walk, 0, HOTSPOT_SAVED_BOTH);
	/* On arm64 a frame may begin inside its caller's, unless that is compiled. */
	walk->caller_sp = walk->slots[HOTSPOT_CALLER_SP_SLOT];
	if (walk->caller_sp < walk->fp + 16)
		walk->caller_sp = walk->fp + 16;
	return 1;
}

WALK_INLINE int hotspot_plan_nmethod(struct hotspot_walk *walk, __u64 place)
{
	const struct hotspot_offsets *offsets = hotspot_offsets_of(walk);
	__u32 id = hotspot_field(walk, offsets->compile_id);
	__u64 size = hotspot_frame_size(walk);

	if (!(walk->frame & FRAME_EXACT)) {
		/* A frame that is to be deoptimized returns to a handler, and keeps the true
		 * address. */
		if (place >= hotspot_place_field(walk, offsets->deopt_handler)) {
			hotspot_read_stack(walk, walk->saved_words, 8,
					   walk->sp + hotspot_field(walk, offsets->original_pc));
			if (hotspot_strip(walk->saved_words[0]) - walk->blob < place)
				place = hotspot_strip(walk->saved_words[0]) - walk->blob;
		}
		hotspot_note(walk, walk->blob, HOTSPOT_CALLING, place, id);
		return size && hotspot_plan(walk, walk->sp + size, HOTSPOT_SAVED_BOTH);
	}
	int is_in_prologue = (__s64)place - hotspot_place_field(walk, offsets->code) <
			     hotspot_short_field(walk, offsets->frame_complete);

	hotspot_note(walk, walk->blob, is_in_prologue ? HOTSPOT_ENTERING : HOTSPOT_RUNNING, place,
		     id);
	if (!size)
		return hotspot_plan_frameless(walk);
	/* The stubs at its end are on the way to a callee, with a return address pushed. */
	if (place >= hotspot_field(walk, offsets->stubs) &&
	    hotspot_frameless_return(walk) - walk->blob < place) {
		walk->note.key |= HOTSPOT_PASSING;
		return hotspot_plan_frameless(walk);
	}
	if (!hotspot_read_code(walk, walk->frame & FRAME_ADDRESS) ||
	    !hotspot_plan_compiled(walk, size, is_in_prologue))
		return 0;
	if (!is_in_prologue && walk->top != walk->sp + size)
		walk->note.key ^= HOTSPOT_RUNNING ^ HOTSPOT_LEAVING;
	return 1;
}

WALK_INLINE int hotspot_has_called(struct hotspot_walk *walk, __u64 return_address, __u64 blob,
				   __u64 size)
{
	return hotspot_read_code(walk, return_address) &&
	       hotspot_call_target(walk, return_address) - blob < size;
}

/*
 * A stub without a frame leaves the frame pointer as it was, and that may be an interpreted frame's
 * far above. Its own leads to a call of this blob.
 */
WALK_INLINE int hotspot_stub_has_frame(struct hotspot_walk *walk, __u64 size)
{
	return walk->fp == walk->sp || (size && walk->fp + 16 == walk->sp + size) ||
	       (walk->fp - walk->sp <= STACK_PAGE_SIZE &&
		!hotspot_read_stack(walk, walk->saved_words, 8, walk->fp + 8) &&
		hotspot_has_called(walk, hotspot_strip(walk->saved_words[0]), walk->blob,
				   walk->blob_size));
}

WALK_INLINE enum hotspot_outcome hotspot_plan_stub(struct hotspot_walk *walk, __u64 place)
{
	__u64 name = hotspot_pointer_field(walk, hotspot_offsets_of(walk)->name);
	__u64 start = walker_peek(&walk->base, name), size = hotspot_frame_size(walk);
	int has_called_java =
		walk->callee_kind != HOTSPOT_NOTHING && walk->callee_kind != HOTSPOT_STUB;

	hotspot_note(walk, walk->blob, HOTSPOT_STUB, place, name);
	if (walk->frame & FRAME_EXACT) {
		if (start == HOTSPOT_VTABLE_STUBS || start == HOTSPOT_INLINE_CACHES)
			return hotspot_plan_frameless(walk);
		if (start == HOTSPOT_ADAPTERS)
			return HOTSPOT_IN_DOUBT;
	} else if (hotspot_cache_offset(walk, walk->blob + place) ==
			   hotspot_process_of(walk)->call_stub_return ||
		   (start << 16 | 0x200000) == HOTSPOT_UPCALL_STUB << 16) {
		walk->may_leave_cache = 1;
		return walk->fp >= walk->sp && hotspot_plan_by_fp(walk);
	} else if (has_called_java && start == HOTSPOT_STUB_ROUTINES) {
		return HOTSPOT_AT_BARRIER;
	} else if (size) {
		return hotspot_plan(walk, walk->sp + size, HOTSPOT_SAVED_BOTH);
	}
	return hotspot_stub_has_frame(walk, size) && hotspot_plan_by_fp(walk);
}

WALKER_GLOBAL enum hotspot_outcome hotspot_plan_generated(struct hotspot_walk *walk)
{
	if (!WALKER_MAY_RUN(hotspot, walk))
		return HOTSPOT_IN_DOUBT;
	__u64 address = walk->frame & FRAME_ADDRESS;

	if (!hotspot_find_blob(walk, address - !(walk->frame & FRAME_EXACT)))
		return HOTSPOT_IN_DOUBT;
	if (hotspot_is_nmethod(walk))
		return hotspot_plan_nmethod(walk, address - walk->blob);
	return hotspot_plan_stub(walk, address - walk->blob);
}

/* A plan without a `top` has its saved words at hand. */
WALK_INLINE int hotspot_follow_plan(struct hotspot_walk *walk)
{
	__u64 *words = walk->saved_words;

	if (walk->top && walk->saved != HOTSPOT_SAVED_NOTHING &&
	    hotspot_read_stack(walk, words, 16, walk->top - 16))
		return 0;
	__u64 caller = hotspot_strip(words[1]);

	if (walk->caller_sp < walk->sp || caller - 1 >= FRAME_ADDRESS ||
	    !(walk->may_leave_cache || hotspot_is_in_cache(walk, caller)))
		return 0;
	walk->frame = caller;
	walk->sp = walk->caller_sp;
	if (walk->saved == HOTSPOT_SAVED_BOTH)
		walk->fp = words[0];
	return 1;
}

/* Sets `note` as far as it can, also where it leaves the registers as they were. */
WALK_INLINE enum hotspot_outcome hotspot_step_frame(struct hotspot_walk *walk)
{
	enum hotspot_outcome outcome;

	walk->may_leave_cache = 0;
	walk->note = (struct walked_frame){ .key = HOTSPOT_NOTHING };
	if (hotspot_is_in_interpreter(walk, walk->frame & FRAME_ADDRESS))
		outcome = hotspot_plan_interpreted(walk);
	else
		outcome = hotspot_plan_generated(walk);
	return outcome == HOTSPOT_STEPPED && !hotspot_follow_plan(walk) ? HOTSPOT_IN_DOUBT
									: outcome;
}
