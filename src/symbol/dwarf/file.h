/* Opens a file's DWARF without reading more of it than is used. For the worker only. */
#pragma once

#include <elfutils/libdw.h>

#include "base/error.h"

struct dwarf_file {
	Dwarf *dwarf;
	Elf *elf;
	void *image; /* of the inflated sections, if any was compressed */
};

/* A file without DWARF is no failure: `dwarf` is NULL then. It stays open until the worker ends. */
int dwarf_file_open(int fd, struct dwarf_file *file, struct error *err);

/* Gives back the pages that were touched so far. They come again if they are needed. */
void dwarf_file_release_pages(const struct dwarf_file *file);
