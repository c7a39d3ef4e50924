/* The PLT stubs of x86-64. */
#include "symbol/plt.h"

#include <elf.h>

#define STUB_SIZE 16
#define JUMP 0x25ff /* jmp *DISPLACEMENT(%rip) */
#define JUMP_SIZE 6
#define PUSH 0x68

static const char *stub_target(const struct relocations *relocations, struct bytes stub,
			       uint64_t elf_vaddr)
{
	static const uint8_t lazy_half[] = { 0xf3, 0x0f, 0x1e, 0xfa, PUSH }; /* endbr64; push */

	if (stub.size > sizeof(lazy_half) && !memcmp(stub.data, lazy_half, sizeof(lazy_half))) {
		uint32_t index = bytes_uint_at(stub, sizeof(lazy_half), 4);

		return index < relocations->in_order.count ? relocations->in_order.items[index]
							   : NULL;
	}
	for (size_t at = 0; at + JUMP_SIZE <= stub.size; at++) {
		struct cursor c = cursor_at(stub, at);

		if (cursor_uint(&c, 2) != JUMP)
			continue;
		uint64_t slot = elf_vaddr + at + JUMP_SIZE + cursor_int(&c, 4);
		const char *name = intmap_get_pointer(&relocations->by_slot, slot);

		if (name)
			return name;
	}
	return NULL;
}

/* Stubs that only jump are half as long, and not every linker says so in the section header. */
static size_t stub_size(struct bytes code, size_t at)
{
	bool only_jumps =
		code.size >= 8 && bytes_uint_at(code, 0, 2) == JUMP && code.data[JUMP_SIZE] != PUSH;

	(void)at;
	return only_jumps ? STUB_SIZE / 2 : STUB_SIZE;
}

const struct plt_kind x86_64_plt = {
	R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_X86_64_IRELATIVE, stub_size, stub_target,
};
