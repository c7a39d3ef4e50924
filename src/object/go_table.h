/*
 * The table that every Go program has for its own tracebacks (.gopclntab), from Go 1.18 on. It
 * survives stripping. Any bytes are safe.
 */
#pragma once

#include "base/cursor.h"
#include "object/object.h"

/* All zeros for an object that is not Go. */
struct go_table {
	uint8_t *memory;
	uint64_t elf_vaddr;
	struct bytes whole, names, units, files, values, functions;
	uint32_t function_count;
	uint8_t instruction_size; /* the smallest, which is the unit of distances */
	bool has_start_lines;	  /* and the other changes of Go 1.20 */
	uint64_t text_start;
	uint64_t module; /* the ELF address of the runtime's description of it; 0 if not found */
};

enum go_function_flag {
	GO_TOP_FRAME = 1,
	GO_WRITES_SP = 2,
};

struct go_function {
	uint64_t start, end;
	const char *name;
	uint32_t start_line; /* 0 before Go 1.20 */
	uint8_t flags;
	uint32_t first_file; /* of its unit */
	/* Runs of values; 0 where there is none. */
	uint32_t stack_sizes, file_numbers, lines, inline_indexes;
	uint32_t inline_tree; /* an offset from the module's function data */
};

/* Steps through a run of values, each of which holds for a stretch of code. */
struct go_values {
	uint64_t start, end;
	int32_t value;
	struct cursor cursor;
	uint64_t function_start;
	uint8_t instruction_size;
};

void go_table_read(const struct object *object, struct go_table *table);
void go_table_deinit(struct go_table *table);

/* Functions are sorted. Returns how many start at or below the address. */
uint32_t go_function_rank(const struct go_table *table, uint64_t elf_vaddr);
bool go_function_get(const struct go_table *table, uint32_t index, struct go_function *function);
bool go_function_at(const struct go_table *table, uint64_t elf_vaddr, struct go_function *function);

struct go_values go_values_start(const struct go_table *table, const struct go_function *function,
				 uint32_t run);
bool go_values_next(struct go_values *values);

/* -1 where the run has none. */
int32_t go_value_at(const struct go_table *table, const struct go_function *function, uint32_t run,
		    uint64_t elf_vaddr);

/* "" where the offset starts no name. */
const char *go_name(const struct go_table *table, uint32_t offset);
