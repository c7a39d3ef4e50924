/*
 * Runs a unit's line program. libdw does that too, but sorts the rows of discarded code, which
 * linkers move to address 0, in among those of the real code that lies there.
 */
#pragma once

#include "base/cursor.h"

struct line_row {
	uint64_t elf_vaddr, file, line;
};

/* Linkers move discarded code to 0, where it lies over the start of the real. */
static inline bool is_discarded(uint64_t start, uint64_t code_start)
{
	return start < code_start || !start;
}

/* Passes over the sequences of discarded code. */
bool line_program_find(struct bytes section, uint64_t offset, uint64_t code_start,
		       uint64_t elf_vaddr, struct line_row *found);

/* The highest address that discarded code covers; 0 if there is none. */
uint64_t line_program_discarded_end(struct bytes section, uint64_t offset, uint64_t code_start);
