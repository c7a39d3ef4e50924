/* Pointers in an object's data. Where one has a relocation, the file may hold anything. */
#pragma once

#include "object/elf_file.h"
#include "object/object.h"

/* The pointer at an address, or 0. All addresses are ELF addresses. */
uint64_t pointers_read(const struct object *object, Elf *elf, uint64_t elf_vaddr);

/* The address of a section's first pointer to `target`, or 0. */
uint64_t pointers_find(Elf *elf, const char *section, uint64_t target);
