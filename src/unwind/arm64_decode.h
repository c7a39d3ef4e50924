/* Tells what an arm64 instruction does to the flow of control and to the general registers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "object/object.h"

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
	uint8_t target, second, base;
	int8_t sign;
	int64_t immediate;
	int64_t advance; /* that an access to memory adds to `base` */
};

struct instruction arm64_decode(uint32_t word);

/* 0, which is no instruction, outside the object. */
uint32_t arm64_word_at(const struct object *object, uint64_t elf_vaddr);
