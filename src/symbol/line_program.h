/*
 * Runs a unit's line program. libdw does that too, but sorts the rows of discarded code, which
 * linkers move to address 0, in among those of the real code that lies there.
 */
#pragma once

#include "base/cursor.h"

struct line_row {
	uint64_t elf_vaddr, file, line;
};

/* Passes over the sequences that start below `code_start`, or at 0. */
bool line_program_find(struct bytes section, uint64_t offset, uint64_t code_start,
		       uint64_t elf_vaddr, struct line_row *found);
