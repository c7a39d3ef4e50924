#include "object/pointers.h"

#define MAX_SECTION_SIZE ((size_t)128 << 20)

/* Finds a relative relocation whose place is in a range, and whose target is `*target` if set. */
static uint64_t find_relocation(Elf *elf, uint64_t start, uint64_t size, uint64_t *target)
{
	static const char *const sections[] = { ".rela.dyn", ".rela" };

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		struct cursor c =
			cursor_at(elf_section_bytes(elf, sections[i], MAX_SECTION_SIZE), 0);

		while (cursor_left(&c)) {
			uint64_t place = cursor_u64(&c), info = cursor_u64(&c),
				 addend = cursor_u64(&c);

			if (place - start >= size || ELF64_R_SYM(info) ||
			    (*target && *target != addend))
				continue;
			*target = addend;
			return place;
		}
	}
	return 0;
}

uint64_t pointers_read(const struct object *object, Elf *elf, uint64_t elf_vaddr)
{
	uint64_t target = 0;

	if (!find_relocation(elf, elf_vaddr, 1, &target))
		object_read(object, elf_vaddr, &target, sizeof(target));
	return target;
}

uint64_t pointers_find(Elf *elf, const char *section, uint64_t target)
{
	struct cursor c = cursor_at(elf_section_bytes(elf, section, MAX_SECTION_SIZE), 0);
	GElf_Shdr header;

	if (!elf_section(elf, section, &header))
		return 0;
	while (cursor_left(&c))
		if (cursor_u64(&c) == target)
			return header.sh_addr + c.at - 8;
	return find_relocation(elf, header.sh_addr, header.sh_size, &target);
}
