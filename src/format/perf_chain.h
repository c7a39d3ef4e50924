/* The frames of one sample of `perf script`, into a stack. Each distinct line is parsed once. */
#pragma once

#include "format/import.h"

struct chain_entry {
	uint32_t frame, source; /* ids of lines; `source` may be 0 */
};

/* Start with { .import = ... }. */
struct perf_chain {
	struct import *import;
	VEC(struct chain_entry) entries; /* leaf first */

	struct pool lines;
	VEC(struct chain_line) facts;	 /* by line */
	struct intmap lone_locations[2]; /* those without inlined calls, by is_java and entry */
	VEC(struct line) scratch;
	struct intmap objectless; /* the line of each location whose object perf left out */
};

void perf_chain_deinit(struct perf_chain *chain);

/* These return false if the line is no such thing. */
bool perf_chain_add_frame(struct perf_chain *chain, const char *line, size_t length);
bool perf_chain_add_source(struct perf_chain *chain, const char *line);

/* Whether the line of this entry names an object, or says that it is inlined. */
bool perf_chain_has_object(const struct perf_chain *chain, size_t index);

/* Returns the stack, and empties the chain. */
uint32_t perf_chain_finish(struct perf_chain *chain, bool is_java);

/*
 * perf prints (inlined) in place of the object of any function whose DWARF name is not its
 * symbol's. After the last sample, this finds those objects that other lines tell, and notes what
 * is left.
 */
void perf_chain_settle_objects(struct perf_chain *chain);
