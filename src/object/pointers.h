/* Pointers in an object's data. Some linkers leave them 0 in the file, for a relocation to fill. */
#pragma once

#include "object/elf_file.h"
#include "object/object.h"

struct pointers {
	const struct object *object;
	Elf *elf; /* owned */
};

void pointers_deinit(struct pointers *pointers);

/* The pointer at an address, or 0. All addresses are ELF addresses. */
uint64_t pointers_read(const struct pointers *pointers, uint64_t elf_vaddr);

/* The address of a section's first pointer to `target`, or 0. */
uint64_t pointers_find(const struct pointers *pointers, const char *section, uint64_t target);
