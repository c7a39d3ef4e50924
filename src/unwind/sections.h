/* Reads the parts of an object that unwinding needs. */
#pragma once

#include "object/object.h"
#include "unwind/cfi.h"

struct code_range {
	uint64_t start, end; /* ELF addresses */
};

typedef VEC(struct code_range) code_ranges;

/* What is missing or unreadable is empty. */
struct unwind_sections {
	struct cfi_section eh_frame, debug_frame;
	code_ranges plts;
	struct code_range fiber_start; /* a function whose callers belong to another fiber */
};

void unwind_sections_read(const struct object *object, struct unwind_sections *sections);
void unwind_sections_deinit(struct unwind_sections *sections);
bool unwind_sections_in_plt(const struct unwind_sections *sections, uint64_t elf_vaddr);
