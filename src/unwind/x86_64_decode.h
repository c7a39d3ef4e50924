/* Splits x86-64 code into instructions and their fields, without knowing what most of them do. */
#pragma once

#include "base/cursor.h"
#include "base/memory.h"

#define MAX_INSTRUCTION_SIZE 15

/* Register numbers in instructions, which are not DWARF's. */
#define X86_RSP 4
#define X86_RBP 5
#define X86_NO_BASE 16 /* an index, a scale or no register at all */
#define X86_RIP 17

/* Opcodes are one byte, 0x0fXX, or this for all vector and three-byte ones. */
#define X86_OTHER 0xffff

struct instruction {
	uint8_t size;
	uint16_t opcode;
	bool is_wide;	/* REX.W */
	bool is_memory; /* `rm` is a base register, not an operand */
	uint8_t reg;	/* ModRM's, or the opcode's low bits; with REX */
	uint8_t rm;
	int64_t displacement, immediate;
};

bool x86_decode(struct bytes code, struct instruction *instruction);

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
	GROUP_SUB = 5,
	GROUP_CMP = 7
};
enum {
	GROUP_CALL = 2,
	GROUP_JUMP = 4,
	GROUP_PUSH = 6
};

static inline bool is_indirect(const struct instruction *in, int operation)
{
	return in->opcode == OP_INDIRECT && (in->reg & 7) == operation;
}

static inline bool is_call(const struct instruction *in)
{
	return in->opcode == OP_CALL || is_indirect(in, GROUP_CALL);
}

static inline bool is_jump(const struct instruction *in)
{
	return in->opcode == OP_JUMP || in->opcode == OP_JUMP_SHORT || is_indirect(in, GROUP_JUMP);
}

/* Jcc in both lengths, and LOOP and JRCXZ. */
static inline bool is_branch(const struct instruction *in)
{
	return (in->opcode & ~15) == 0x70 || (in->opcode & ~15) == 0x0f80 ||
	       (in->opcode & ~3) == 0xe0;
}

static inline bool is_push(const struct instruction *in)
{
	return (in->opcode & ~7) == OP_PUSH || in->opcode == OP_PUSH_DWORD ||
	       in->opcode == OP_PUSH_BYTE || in->opcode == OP_PUSH_FLAGS ||
	       is_indirect(in, GROUP_PUSH);
}

static inline bool is_dead_end(const struct instruction *in)
{
	/* Also RET with an operand, ENTER, and the far returns. */
	static const uint16_t opcodes[] = { OP_BREAKPOINT, OP_HALT, OP_UD2, 0xc2,
					    0xc8,	   0xca,    0xcb,   0xcf };

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++)
		if (in->opcode == opcodes[i])
			return true;
	return false;
}
