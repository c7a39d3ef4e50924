/*
 * Serves the units of a DWARF package (.dwp) to libdw, which before 0.191 knows only single split
 * files. For the worker only.
 */
#pragma once

#include "object/debug_section.h"

/* Columns of the package's index, by DW_SECT_ number. */
#define PACKAGE_COLUMNS 9

struct dwarf_package {
	Elf *elf;
	struct bytes sections[PACKAGE_COLUMNS];
	void *inflated[PACKAGE_COLUMNS];
	int file_fd; /* the split file that is made of it; -1 until one is asked for */
	uint64_t strings_size;
};

/* `fd` need not be a package, or even a file. */
void dwarf_package_open(int fd, struct dwarf_package *package);

/* The worker keeps its package until it exits. The fuzz target opens many, and needs this. */
void dwarf_package_close(struct dwarf_package *package);

/* A split file with that unit, good until the next call. It stays the package's; -1 if none. */
int dwarf_package_extract(struct dwarf_package *package, uint64_t unit_id);
