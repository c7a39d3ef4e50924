/* The PLT stubs of arm64. */
#include "symbol/plt.h"

#include <elf.h>

#define MAX_STUB_SIZE 32
#define NOP 0xd503201f
#define BREAK 0xd4200000
#define JUMP_TO_X17 0xd61f0220

/* It ends in a jump through x17. BTI and pointer authentication each add an instruction before. */
static size_t stub_size(struct bytes section, size_t at)
{
	struct cursor c = cursor_at(section, at);

	while (!c.failed && c.at - at < MAX_STUB_SIZE) {
		uint32_t word = cursor_u32(&c);

		/* Padding between stubs is no part of the next. */
		if (word == JUMP_TO_X17 ||
		    (c.at - at == 4 && (word == NOP || (word & ~0x1fffe0) == BREAK)))
			return c.at - at;
	}
	return 4;
}

/* adrp x16, PAGE; ldr x17, [x16, OFFSET] */
static const char *stub_target(const struct relocations *relocations, struct bytes stub,
			       uint64_t elf_vaddr)
{
	for (size_t at = 0; at + 8 <= stub.size; at += 4) {
		struct cursor c = cursor_at(stub, at);
		uint32_t page = cursor_u32(&c), load = cursor_u32(&c);

		if ((page & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
			continue;
		int64_t pages = (int64_t)((int32_t)(page << 8) >> 13) * 4 + (page >> 29 & 3);
		uint64_t offset = (uint64_t)(load >> 10 & 0x1ff) << 3;
		uint64_t slot = (((elf_vaddr + at) >> 12) + pages) << 12 | offset;

		return intmap_get_pointer(&relocations->by_slot, slot);
	}
	return NULL;
}

const struct plt_kind arm64_plt = {
	R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT, R_AARCH64_IRELATIVE, stub_size, stub_target,
};
