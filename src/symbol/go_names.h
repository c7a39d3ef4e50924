/* Names, inlined calls and lines from a Go program's own table. For the worker only. */
#pragma once

#include "object/go_table.h"
#include "symbol/worker/protocol.h"

struct go_names {
	const struct object *object;
	struct go_table table;
	uint64_t function_data; /* the ELF address that inline trees count from; 0 if not found */
};

void go_names_init(struct go_names *names, const struct object *object);

/* Innermost first; returns 0 for an address that is not Go's. The table owns the strings. */
size_t go_names_at(const struct go_names *names, uint64_t elf_vaddr,
		   struct source_frame frames[MAX_INLINE_DEPTH]);
