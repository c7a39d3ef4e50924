/* Splits x86-64 code into instructions and their fields, without knowing what most of them do. */
#pragma once

#include "base/cursor.h"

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
