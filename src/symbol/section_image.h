/* The start of an ELF file that we make for libdw, which holds nothing but DWARF sections. */
#pragma once

#include <gelf.h>

#define IMAGE_SECTIONS 9
#define IMAGE_NAME_SIZE 32

struct section_image {
	Elf64_Ehdr header;
	Elf64_Shdr sections[IMAGE_SECTIONS + 2]; /* after none, and that of the names */
	char names[IMAGE_SECTIONS + 1][IMAGE_NAME_SIZE];
};

void section_image_init(struct section_image *image, const GElf_Ehdr *original);

/* `name` is without ".debug_", and `offset` is from the start of the image. */
void section_image_add(struct section_image *image, size_t index, const char *name, uint64_t offset,
		       uint64_t size);
