#include "unwind/arm64_decode.h"

#include "bpf/shared/architecture.h"

#define NONE ARM64_NO_REGISTER

static uint32_t field(uint32_t word, unsigned low, unsigned width)
{
	return word >> low & ((1u << width) - 1);
}

static int64_t signed_field(uint32_t word, unsigned low, unsigned width)
{
	return (int32_t)(word << (32 - low - width)) >> (32 - width);
}

static uint8_t register_or_zero(uint32_t word, unsigned low)
{
	return field(word, low, 5) == 31 ? NONE : field(word, low, 5);
}

static struct instruction make(enum operation operation)
{
	return (struct instruction){ operation, NONE, NONE, NONE, .sign = 0 };
}

static struct instruction overwrites(uint8_t target)
{
	struct instruction in = make(OP_OTHER);

	in.target = target;
	return in;
}

static struct instruction leads(enum operation operation, int64_t instructions)
{
	struct instruction in = make(operation);

	in.immediate = instructions * INSTRUCTION_SIZE;
	return in;
}

/* BR, BLR and RET, each also with authentication. */
static struct instruction decode_indirect(uint32_t word)
{
	static const enum operation operations[8] = { OP_JUMP,	   OP_CALL,	OP_RETURN,
						      OP_DEAD_END, OP_DEAD_END, OP_DEAD_END,
						      OP_DEAD_END, OP_DEAD_END };
	struct instruction in = make(operations[field(word, 21, 3)]);

	in.base = field(word, 5, 5) == 31 ? REGISTER_LINK : field(word, 5, 5);
	return in;
}

static struct instruction decode_control(uint32_t word)
{
	if ((word & 0x7c000000) == 0x14000000)
		return leads(word >> 31 ? OP_CALL : OP_JUMP, signed_field(word, 0, 26));
	/* B.cond, CBZ and CBNZ; then TBZ and TBNZ. */
	if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000)
		return leads(OP_BRANCH, signed_field(word, 5, 19));
	if ((word & 0x7e000000) == 0x36000000)
		return leads(OP_BRANCH, signed_field(word, 5, 14));
	if ((word & 0xfe1f0000) == 0xd61f0000)
		return decode_indirect(word);
	if (word >> 24 == 0xd4)
		return make((word & 0xffe0001f) == 0xd4000001 ? OP_SYSTEM_CALL : OP_DEAD_END);
	if ((word & 0xfffff01f) == 0xd503201f)
		return make(OP_HINT);
	/* Of the system instructions, those like MRS write a register. */
	return overwrites(field(word, 21, 1) ? register_or_zero(word, 0) : NONE);
}

static struct instruction decode_immediate(uint32_t word)
{
	uint32_t group = field(word, 23, 3), kind = field(word, 29, 2);
	bool is_wide = word >> 31;
	/* An addition that sets no flags, and AND, ORR and EOR, can write the stack pointer. */
	bool reaches_sp = ((group == 2 || group == 3) && !(kind & 1)) || (group == 4 && kind != 3);
	struct instruction in =
		overwrites(reaches_sp ? field(word, 0, 5) : register_or_zero(word, 0));

	if (group == 2 && is_wide) {
		in.operation = OP_ADD;
		in.base = field(word, 5, 5);
		in.immediate = (int64_t)field(word, 10, 12) << (12 * field(word, 22, 1));
		in.immediate = kind & 2 ? -in.immediate : in.immediate;
	} else if (group == 5 && kind == 2 && field(word, 21, 2) < 2) { /* MOVZ */
		in.operation = OP_CONSTANT;
		in.immediate = (int64_t)field(word, 5, 16) << (16 * field(word, 21, 2));
	}
	return in;
}

static struct instruction decode_registers(uint32_t word)
{
	bool is_extended_sum = (word & 0x3fe00000) == 0x0b200000;
	struct instruction in =
		overwrites(is_extended_sum ? field(word, 0, 5) : register_or_zero(word, 0));

	/* A conditional comparison has flags where others have their target. */
	if ((word & 0x1fe00000) == 0x1a400000)
		return make(OP_OTHER);
	if ((word & 0xffe0ffe0) == 0xaa0003e0) { /* MOV */
		in.operation = OP_ADD;
		in.base = register_or_zero(word, 16);
	} else if ((word & 0xbfe0fc00) == 0x8b206000 && field(word, 16, 5) != 31) {
		in.operation = OP_ADD;
		in.base = field(word, 5, 5);
		in.second = field(word, 16, 5);
		in.sign = field(word, 30, 1) ? -1 : 1;
	}
	return in;
}

/* Narrow and vector registers count only for what they overwrite, and for their base. */
static struct instruction transfer(uint32_t word, bool loads, bool is_whole, uint8_t second)
{
	bool is_vector = field(word, 26, 1);
	struct instruction in = make(OP_OTHER);

	in.base = field(word, 5, 5);
	if (is_vector || (!loads && !is_whole))
		return in;
	if (is_whole)
		in.operation = loads ? OP_LOAD : OP_STORE;
	in.target = register_or_zero(word, 0);
	in.second = second;
	return in;
}

enum indexing {
	INDEX_AFTER = 1,
	INDEX_BEFORE = 3
};

static struct instruction indexed(struct instruction in, enum indexing indexing, int64_t offset)
{
	in.immediate = indexing == INDEX_AFTER ? 0 : offset;
	in.advance = indexing == INDEX_AFTER || indexing == INDEX_BEFORE ? offset : 0;
	return in;
}

static struct instruction decode_memory(uint32_t word)
{
	uint32_t size = word >> 30, kind = field(word, 22, 2);
	bool is_vector = field(word, 26, 1), is_whole = size == 3 && kind < 2;
	bool is_prefetch = size == 3 && kind == 2;

	if ((word & 0x3a000000) == 0x28000000) /* a pair */
		return indexed(transfer(word, kind & 1, size == 2, register_or_zero(word, 10)),
			       field(word, 23, 2),
			       signed_field(word, 15, 7) * (4 << (is_vector ? size : size / 2)));
	if ((word & 0x3b000000) == 0x39000000) /* with a scaled offset */
		return indexed(transfer(word, kind && !is_prefetch, is_whole, NONE), 0,
			       (int64_t)field(word, 10, 12) << size);
	if ((word & 0x3b200000) == 0x38000000) /* with a signed one */
		return indexed(transfer(word, kind && !is_prefetch, is_whole, NONE),
			       field(word, 10, 2), signed_field(word, 12, 9));
	/* With a register offset, from a literal, exclusive or atomic. */
	bool loads = (word & 0x3b200c00) == 0x38200800	 ? kind && !is_prefetch
		     : (word & 0x3f000000) == 0x08000000 ? kind & 1
							 : true;

	return overwrites(loads && !is_vector ? register_or_zero(word, 0) : NONE);
}

struct instruction arm64_decode(uint32_t word)
{
	/* This is op1 of the top-level table of encodings in Arm's manual. */
	switch (field(word, 25, 4)) {
	case 0:
		return make(word >> 31 ? OP_OTHER : OP_DEAD_END);
	case 2: /* SVE, of which ADDVL and ADDPL make frames of a size that we do not know */
		return overwrites((word & 0xffa0f800) == 0x04205000 ? field(word, 0, 5) : NONE);
	case 8:
	case 9:
		return decode_immediate(word);
	case 10:
	case 11:
		return decode_control(word);
	case 4:
	case 6:
	case 12:
	case 14:
		return decode_memory(word);
	case 5:
	case 13:
		return decode_registers(word);
	default:
		return make(OP_OTHER);
	}
}

uint32_t arm64_word_at(const struct object *object, uint64_t elf_vaddr)
{
	uint32_t word;

	return elf_vaddr % INSTRUCTION_SIZE == 0 &&
			       object_read(object, elf_vaddr, &word, sizeof(word)) == sizeof(word)
		       ? word
		       : 0;
}
