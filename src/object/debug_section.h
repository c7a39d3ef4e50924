/* DWARF sections, however they are compressed: zlib, zstd, or the older .zdebug_ way. */
#pragma once

#include "object/elf_file.h"

enum compression {
	COMPRESSION_NONE,
	COMPRESSION_ZLIB,
	COMPRESSION_ZSTD,
};

struct debug_section {
	enum compression compression;
	struct bytes stored; /* owned by the Elf */
	uint64_t size;	     /* when inflated */
};

/* `name` is without ".debug_". Fails if the section is missing, or stores more than `limit`. */
bool debug_section_find(Elf *elf, const char *name, size_t limit, struct debug_section *section);

/* `buffer` has room for section->size bytes. */
bool debug_section_inflate(const struct debug_section *section, void *buffer);

/* Both steps. The caller frees the data, which is NULL on any failure, and for a bomb. */
struct bytes debug_section_copy(Elf *elf, const char *name, size_t limit);
