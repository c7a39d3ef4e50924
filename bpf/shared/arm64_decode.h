/* Tells what an arm64 instruction does to the flow of control and to the general registers. */
#pragma once

#include "bpf/shared/verifier.h"

#define INSTRUCTION_SIZE 4

/* Instructions encode both sp and the zero register as 31. Here the zero register is 32. */
#define ARM64_NO_REGISTER 32

enum operation {
	OP_HINT,     /* NOP, BTI, and the signing of return addresses */
	OP_OTHER,    /* `target` and `second` get values that we cannot follow */
	OP_CONSTANT, /* target = immediate */
	OP_ADD,	     /* target = base + immediate + sign * second */
	OP_LOAD,     /* of whole registers: `target` and `second`, from base + immediate */
	OP_STORE,
	OP_CALL,   /* to here + immediate, or to `base` if there is one */
	OP_JUMP,   /* likewise */
	OP_BRANCH, /* on a condition */
	OP_RETURN, /* to `base` */
	OP_SYSTEM_CALL,
	OP_DEAD_END,
};

struct instruction {
	enum operation operation;
	__u8 target, second, base;
	__s8 sign;
	__s64 immediate;
	__s64 advance; /* that an access to memory adds to `base` */
};

WALK_INLINE __u32 arm64_field(__u32 word, unsigned low, unsigned width)
{
	return word >> low & ((1u << width) - 1);
}

WALK_INLINE __s64 arm64_signed_field(__u32 word, unsigned low, unsigned width)
{
	return (__s32)(word << (32 - low - width)) >> (32 - width);
}

WALK_INLINE __u8 arm64_register_or_zero(__u32 word, unsigned low)
{
	return arm64_field(word, low, 5) == 31 ? ARM64_NO_REGISTER : arm64_field(word, low, 5);
}

WALK_INLINE struct instruction arm64_make(enum operation operation)
{
	return (struct instruction){ operation, ARM64_NO_REGISTER, ARM64_NO_REGISTER,
				     ARM64_NO_REGISTER, .sign = 0 };
}

WALK_INLINE struct instruction arm64_overwrites(__u8 target)
{
	struct instruction in = arm64_make(OP_OTHER);

	in.target = target;
	return in;
}

WALK_INLINE struct instruction arm64_leads(enum operation operation, __s64 instructions)
{
	struct instruction in = arm64_make(operation);

	in.immediate = instructions * INSTRUCTION_SIZE;
	return in;
}

/* BR, BLR and RET, each also with authentication. */
WALK_INLINE struct instruction arm64_decode_indirect(__u32 word)
{
	/* Not a table: clang puts that in a section of its own, and the kernel then refuses the
	 * BTF. */
	__u32 code = arm64_field(word, 21, 3);
	struct instruction in = arm64_make(code == 0   ? OP_JUMP
					   : code == 1 ? OP_CALL
					   : code == 2 ? OP_RETURN
						       : OP_DEAD_END);

	in.base = arm64_field(word, 5, 5) == 31 ? REGISTER_LINK : arm64_field(word, 5, 5);
	return in;
}

WALK_INLINE struct instruction arm64_decode_control(__u32 word)
{
	if ((word & 0x7c000000) == 0x14000000)
		return arm64_leads(word >> 31 ? OP_CALL : OP_JUMP, arm64_signed_field(word, 0, 26));
	/* B.cond, CBZ and CBNZ; then TBZ and TBNZ. */
	if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000)
		return arm64_leads(OP_BRANCH, arm64_signed_field(word, 5, 19));
	if ((word & 0x7e000000) == 0x36000000)
		return arm64_leads(OP_BRANCH, arm64_signed_field(word, 5, 14));
	if ((word & 0xfe1f0000) == 0xd61f0000)
		return arm64_decode_indirect(word);
	if (word >> 24 == 0xd4)
		return arm64_make((word & 0xffe0001f) == 0xd4000001 ? OP_SYSTEM_CALL : OP_DEAD_END);
	if ((word & 0xfffff01f) == 0xd503201f)
		return arm64_make(OP_HINT);
	/* Of the system instructions, those like MRS write a register. */
	return arm64_overwrites(arm64_field(word, 21, 1) ? arm64_register_or_zero(word, 0)
							 : ARM64_NO_REGISTER);
}

WALK_INLINE struct instruction arm64_decode_immediate(__u32 word)
{
	__u32 group = arm64_field(word, 23, 3), kind = arm64_field(word, 29, 2);
	int is_wide = word >> 31;
	/* An addition that sets no flags, and AND, ORR and EOR, can write the stack pointer. */
	int reaches_sp = ((group == 2 || group == 3) && !(kind & 1)) || (group == 4 && kind != 3);
	struct instruction in = arm64_overwrites(reaches_sp ? arm64_field(word, 0, 5)
							    : arm64_register_or_zero(word, 0));

	if (group == 2 && is_wide) {
		in.operation = OP_ADD;
		in.base = arm64_field(word, 5, 5);
		in.immediate = (__s64)arm64_field(word, 10, 12) << (12 * arm64_field(word, 22, 1));
		in.immediate = kind & 2 ? -in.immediate : in.immediate;
	} else if (group == 5 && kind == 2 && arm64_field(word, 21, 2) < 2) { /* MOVZ */
		in.operation = OP_CONSTANT;
		in.immediate = (__s64)arm64_field(word, 5, 16) << (16 * arm64_field(word, 21, 2));
	}
	return in;
}

WALK_INLINE struct instruction arm64_decode_registers(__u32 word)
{
	int is_extended_sum = (word & 0x3fe00000) == 0x0b200000;
	struct instruction in = arm64_overwrites(is_extended_sum ? arm64_field(word, 0, 5)
								 : arm64_register_or_zero(word, 0));

	/* A conditional comparison has flags where others have their target. */
	if ((word & 0x1fe00000) == 0x1a400000)
		return arm64_make(OP_OTHER);
	if ((word & 0xffe0ffe0) == 0xaa0003e0) { /* MOV */
		in.operation = OP_ADD;
		in.base = arm64_register_or_zero(word, 16);
	} else if ((word & 0xbfe0fc00) == 0x8b206000 && arm64_field(word, 16, 5) != 31) {
		in.operation = OP_ADD;
		in.base = arm64_field(word, 5, 5);
		in.second = arm64_field(word, 16, 5);
		in.sign = arm64_field(word, 30, 1) ? -1 : 1;
	}
	return in;
}

/* Narrow and vector registers count only for what they overwrite, and for their base. */
WALK_INLINE struct instruction arm64_transfer(__u32 word, int loads, int is_whole, __u8 second)
{
	int is_vector = arm64_field(word, 26, 1);
	struct instruction in = arm64_make(OP_OTHER);

	in.base = arm64_field(word, 5, 5);
	if (is_vector || (!loads && !is_whole))
		return in;
	if (is_whole)
		in.operation = loads ? OP_LOAD : OP_STORE;
	in.target = arm64_register_or_zero(word, 0);
	in.second = second;
	return in;
}

enum indexing {
	INDEX_AFTER = 1,
	INDEX_BEFORE = 3
};

WALK_INLINE struct instruction arm64_indexed(struct instruction in, enum indexing indexing,
					     __s64 offset)
{
	in.immediate = indexing == INDEX_AFTER ? 0 : offset;
	in.advance = indexing == INDEX_AFTER || indexing == INDEX_BEFORE ? offset : 0;
	return in;
}

WALK_INLINE struct instruction arm64_decode_memory(__u32 word)
{
	__u32 size = word >> 30, kind = arm64_field(word, 22, 2);
	int is_vector = arm64_field(word, 26, 1), is_whole = size == 3 && kind < 2;
	int is_prefetch = size == 3 && kind == 2;

	if ((word & 0x3a000000) == 0x28000000) /* a pair */
		return arm64_indexed(
			arm64_transfer(word, kind & 1, size == 2, arm64_register_or_zero(word, 10)),
			arm64_field(word, 23, 2),
			arm64_signed_field(word, 15, 7) * (4 << (is_vector ? size : size / 2)));
	if ((word & 0x3b000000) == 0x39000000) /* with a scaled offset */
		return arm64_indexed(
			arm64_transfer(word, kind && !is_prefetch, is_whole, ARM64_NO_REGISTER), 0,
			(__s64)arm64_field(word, 10, 12) << size);
	if ((word & 0x3b200000) == 0x38000000) /* with a signed one */
		return arm64_indexed(
			arm64_transfer(word, kind && !is_prefetch, is_whole, ARM64_NO_REGISTER),
			arm64_field(word, 10, 2), arm64_signed_field(word, 12, 9));
	/* With a register offset, from a literal, exclusive or atomic. */
	int loads = (word & 0x3b200c00) == 0x38200800	? kind && !is_prefetch
		    : (word & 0x3f000000) == 0x08000000 ? kind & 1
							: 1;

	return arm64_overwrites(loads && !is_vector ? arm64_register_or_zero(word, 0)
						    : ARM64_NO_REGISTER);
}

WALK_INLINE struct instruction arm64_decode(__u32 word)
{
	/* This is op1 of the top-level table of encodings in Arm's manual. */
	switch (arm64_field(word, 25, 4)) {
	case 0:
		return arm64_make(word >> 31 ? OP_OTHER : OP_DEAD_END);
	case 2: /* SVE, of which ADDVL and ADDPL make frames of a size that we do not know */
		return arm64_overwrites((word & 0xffa0f800) == 0x04205000 ? arm64_field(word, 0, 5)
									  : ARM64_NO_REGISTER);
	case 8:
	case 9:
		return arm64_decode_immediate(word);
	case 10:
	case 11:
		return arm64_decode_control(word);
	case 4:
	case 6:
	case 12:
	case 14:
		return arm64_decode_memory(word);
	case 5:
	case 13:
		return arm64_decode_registers(word);
	default:
		return arm64_make(OP_OTHER);
	}
}
