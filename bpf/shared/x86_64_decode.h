/* Splits x86-64 code into instructions and their fields, without knowing what most of them do. */
#pragma once

#include "bpf/shared/verifier.h"

#define MAX_INSTRUCTION_SIZE 15

/* The decoder may look at this many bytes, whatever they are. */
#define DECODED_SIZE 40

/* Register numbers in instructions, which are not DWARF's. */
#define X86_RSP 4
#define X86_RBP 5
#define X86_NO_BASE 16 /* an index, a scale or no register at all */
#define X86_RIP 17
#define X86_DWARF_NUMBER(number) (0xfedcba9854673120ull >> 4 * (number)&15)

/* Opcodes are one byte, 0x0fXX, or this for all vector and three-byte ones. */
#define X86_OTHER 0xffff

struct instruction {
	__u8 size;
	__u16 opcode;
	__u8 is_wide;	/* REX.W */
	__u8 is_short;	/* it has the prefix for 16 bits */
	__u8 is_memory; /* `rm` is a base register, not an operand */
	__u8 reg;	/* ModRM's, or the opcode's low bits; with REX */
	__u8 rm;
	__s64 displacement, immediate;
};

/* The instructions that move the stack pointer or the instruction pointer. */
enum opcode {
	OP_PUSH = 0x50,
	OP_POP = 0x58,
	OP_PUSH_DWORD = 0x68,
	OP_PUSH_BYTE = 0x6a,
	OP_ARITHMETIC_DWORD = 0x81,
	OP_ARITHMETIC_BYTE = 0x83,
	OP_MOVE_TO_RM = 0x89,
	OP_MOVE_TO_REG = 0x8b,
	OP_LEA = 0x8d,
	OP_POP_RM = 0x8f,
	OP_NOP = 0x90,
	OP_PUSH_FLAGS = 0x9c,
	OP_POP_FLAGS = 0x9d,
	OP_RETURN_AND_POP = 0xc2,
	OP_RETURN = 0xc3,
	OP_LEAVE = 0xc9,
	OP_BREAKPOINT = 0xcc,
	OP_CALL = 0xe8,
	OP_JUMP = 0xe9,
	OP_JUMP_SHORT = 0xeb,
	OP_HALT = 0xf4,
	OP_INDIRECT = 0xff,
	OP_UD2 = 0x0f0b,
	OP_ENDBR = 0x0f1e,
	OP_LONG_NOP = 0x0f1f,
};

/* In these groups ModRM's `reg` picks the operation. */
enum {
	GROUP_ADD = 0,
	GROUP_AND = 4,
	GROUP_SUB = 5,
	GROUP_CMP = 7
};
enum {
	GROUP_CALL = 2,
	GROUP_JUMP = 4,
	GROUP_PUSH = 6
};

WALK_INLINE int is_indirect(const struct instruction *in, int operation)
{
	return in->opcode == OP_INDIRECT && (in->reg & 7) == operation;
}

WALK_INLINE int is_call(const struct instruction *in)
{
	return in->opcode == OP_CALL || is_indirect(in, GROUP_CALL);
}

WALK_INLINE int is_near_return(const struct instruction *in)
{
	return in->opcode == OP_RETURN || in->opcode == OP_RETURN_AND_POP;
}

WALK_INLINE int is_jump(const struct instruction *in)
{
	return in->opcode == OP_JUMP || in->opcode == OP_JUMP_SHORT || is_indirect(in, GROUP_JUMP);
}

/* Jcc in both lengths, and LOOP and JRCXZ. */
WALK_INLINE int is_branch(const struct instruction *in)
{
	return (in->opcode & ~15) == 0x70 || (in->opcode & ~15) == 0x0f80 ||
	       (in->opcode & ~3) == 0xe0;
}

WALK_INLINE int is_push(const struct instruction *in)
{
	return (in->opcode & ~7) == OP_PUSH || in->opcode == OP_PUSH_DWORD ||
	       in->opcode == OP_PUSH_BYTE || in->opcode == OP_PUSH_FLAGS ||
	       is_indirect(in, GROUP_PUSH);
}

WALK_INLINE int is_dead_end(const struct instruction *in)
{
	/* 0xc8 is ENTER, and the others without a name are far returns. */
	return in->opcode == OP_BREAKPOINT || in->opcode == OP_HALT || in->opcode == OP_UD2 ||
	       in->opcode == 0xc8 || in->opcode == 0xca || in->opcode == 0xcb || in->opcode == 0xcf;
}

/* The general register that an instruction overwrites, for the common ones; else X86_NO_BASE. */
WALK_INLINE __u8 x86_destination(const struct instruction *in)
{
	__u8 rm = in->is_memory ? X86_NO_BASE : in->rm;

	/* ADD, OR, ADC, SBB, AND, SUB and XOR, in both directions. */
	if (in->opcode < 0x38 && (in->opcode & 5) == 1)
		return in->opcode & 2 ? in->reg : rm;
	switch (in->opcode) {
	case OP_ARITHMETIC_DWORD:
	case OP_ARITHMETIC_BYTE:
		return (in->reg & 7) == GROUP_CMP ? X86_NO_BASE : rm;
	case 0x87: /* XCHG */
		return rm == X86_RSP || rm == X86_RBP ? rm : in->reg;
	case OP_MOVE_TO_RM:
	case 0xc1: /* shifts */
	case 0xc7: /* MOV of an immediate */
	case 0xd1:
	case 0xd3:
		return rm;
	case OP_MOVE_TO_REG:
	case OP_LEA:
	case 0x63:		/* MOVSXD */
	case 0x91 ... 0x97:	/* XCHG with rax */
	case 0xb8 ... 0xbf:	/* MOV of an immediate */
	case 0x0f40 ... 0x0f4f: /* CMOV */
		return in->reg;
	default:
		return X86_NO_BASE;
	}
}

/*
 * What follows each opcode: '.' nothing, 'm' ModRM, 'b' 'w' 'd' an immediate of 1, 2 or 4 bytes,
 * 'z' one of the operand size up to 4, 'v' one up to 8, 'B' and 'Z' ModRM and then 'b' or 'z',
 * 'q' an address, 'e' ENTER's operands, 'p' it is a prefix, 'x' it is invalid.
 */
static const char x86_one_byte[] WALK_TABLE = "mmmmbzxxmmmmbzx."
					      "mmmmbzxxmmmmbzxx"
					      "mmmmbzpxmmmmbzpx"
					      "mmmmbzpxmmmmbzpx"
					      "pppppppppppppppp"
					      "................"
					      "xx.mppppzZbB...."
					      "bbbbbbbbbbbbbbbb"
					      "BZxBmmmmmmmmmmmm"
					      "..........x....."
					      "qqqq....bz......"
					      "bbbbbbbbvvvvvvvv"
					      "BBw...BZe.w..bx."
					      "mmmmxxx.mmmmmmmm"
					      "bbbbbbbbddxb...."
					      "p.pp..mm......mm";

static const char x86_two_byte[] WALK_TABLE = "mmmmx.....x.xm.B"
					      "mmmmmmmmmmmmmmmm"
					      "mmmmxxxxmmmmmmmm"
					      "......x.mxBxxxxx"
					      "mmmmmmmmmmmmmmmm"
					      "mmmmmmmmmmmmmmmm"
					      "mmmmmmmmmmmmmmmm"
					      "BBBBmmm.mmxxmmmm"
					      "dddddddddddddddd"
					      "mmmmmmmmmmmmmmmm"
					      "...mBmxx...mBmmm"
					      "mmmmmmmmmmBmmmmm"
					      "mmBmBBBm........"
					      "mmmmmmmmmmmmmmmm"
					      "mmmmmmmmmmmmmmmm"
					      "mmmmmmmmmmmmmmmm";

/* The size so far is the cursor. It stays in memory, so that the verifier's paths come together. */
WALK_INLINE __s64 x86_take(const __u8 *code, struct instruction *in, __u32 size)
{
	volatile __u8 *at = &in->size;
	__u64 word = *(const unaligned_word *)(code + (*at & 31));

	*at += size;
	return (__s64)(word << (64 - 8 * size)) >> (64 - 8 * size);
}

WALK_INLINE __u8 x86_take_byte(const __u8 *code, struct instruction *in)
{
	return x86_take(code, in, 1);
}

WALK_INLINE void x86_take_modrm(const __u8 *code, __u8 rex, struct instruction *in)
{
	__u8 modrm = x86_take_byte(code, in), mode = modrm >> 6, base = modrm & 7;
	int has_sib = mode != 3 && base == X86_RSP, indexed = 0;

	in->reg = (modrm >> 3 & 7) | (rex & 4) << 1;
	in->is_memory = mode != 3;
	if (has_sib) {
		__u8 sib = x86_take_byte(code, in);

		base = sib & 7;
		indexed = (sib >> 3 & 7) != X86_RSP || (rex & 2);
	}
	in->rm = indexed ? X86_NO_BASE : base | (rex & 1) << 3;
	if (mode == 0 && base == X86_RBP) {
		in->rm = has_sib ? X86_NO_BASE : X86_RIP;
		mode = 2;
	}
	if (mode == 1 || mode == 2)
		in->displacement = x86_take(code, in, mode == 1 ? 1 : 4);
}

/* VEX and EVEX name an opcode map where others have escape bytes. */
WALK_INLINE char x86_take_vector_opcode(const __u8 *code, __u8 prefix, struct instruction *in)
{
	__u8 first = x86_take_byte(code, in), map = prefix == 0xc5 ? 1 : first & 7;

	in->size += prefix == 0xc5 ? 0 : prefix == 0xc4 ? 1 : 2;
	__u8 opcode = x86_take_byte(code, in);

	if (map == 1)
		return x86_two_byte[opcode];
	return map == 3 ? 'B' : 'm';
}

WALK_INLINE __u32 x86_immediate_size(char form, int is_wide, int is_short)
{
	switch (form) {
	case 'b':
	case 'B':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'd':
		return 4;
	case 'q':
		return 8;
	case 'v':
	case 'z':
	case 'Z':
		if (is_wide)
			return form == 'v' ? 8 : 4;
		return is_short ? 2 : 4;
	default:
		return 0;
	}
}

/* Returns whether it is valid. `code` has DECODED_SIZE bytes. */
WALK_INLINE int decode_instruction(const __u8 *code, struct instruction *in)
{
	*in = (struct instruction){ 0 };
	__u8 byte = x86_take_byte(code, in), rex = 0;

	for (int i = 0; i < MAX_INSTRUCTION_SIZE && x86_one_byte[byte] == 'p'; i++) {
		rex = byte & -(__u8)((byte & 0xf0) == 0x40);
		in->is_short |= byte == 0x66;
		byte = x86_take_byte(code, in);
	}
	char form = x86_one_byte[byte];

	in->opcode = byte;
	in->is_wide = rex >> 3 & 1;
	in->reg = (byte & 7) | (rex & 1) << 3;
	if (byte == 0xc4 || byte == 0xc5 || byte == 0x62) {
		in->opcode = X86_OTHER;
		form = x86_take_vector_opcode(code, byte, in);
	} else if (byte == 0x0f) {
		__u8 second = x86_take_byte(code, in);

		in->opcode = 0x0f00 | second;
		form = x86_two_byte[second];
		if (second == 0x38 || second == 0x3a) {
			in->opcode = X86_OTHER;
			in->size++;
		}
	}
	if (form == 'm' || form == 'B' || form == 'Z')
		x86_take_modrm(code, rex, in);
	/* Of this group, only TEST has an immediate. */
	if ((in->opcode == 0xf6 || in->opcode == 0xf7) && (in->reg & 7) < 2)
		form = in->opcode == 0xf6 ? 'B' : 'Z';
	__u32 size = x86_immediate_size(form, in->is_wide, in->is_short);

	if (size)
		in->immediate = x86_take(code, in, size);
	return form != 'x' && in->size <= MAX_INSTRUCTION_SIZE;
}
