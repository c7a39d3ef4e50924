/* Pointers in an object's data. Some linkers leave them 0 in the file, for a relocation to fill. */
#pragma once

#include "object/elf_file.h"
#include "object/object.h"

struct pointers {
	const struct object *object;
	Elf *elf; /* owned */
};

void pointers_deinit(struct pointers *pointers);

/* All addresses are ELF addresses. Both return 0 on failure. */
uint64_t pointers_read(const struct pointers *pointers, uint64_t elf_vaddr);
uint64_t pointers_find(const struct pointers *pointers, const char *section, uint64_t target);
