/*
 * What a JIT says of the code that it makes, in a perf map or a jitdump file. Addresses are
 * reused, so each piece of code has a time. Any bytes are safe.
 */
#pragma once

#include <stdbool.h>

#include "base/cursor.h"
#include "base/pool.h"

struct jit_code {
	uint64_t start, end;
	uint64_t time_ns;   /* it was not there before */
	uint64_t surely_ns; /* by then it was, if that is later */
	uint32_t name;
	bool is_timed; /* else it may be older than that time says */
};

/* Each page of addresses has a list of the codes that have lain in it, newest first. */
struct jit_link {
	uint32_t code, older; /* both from 1 */
};

/* All zeros is an empty table. */
struct jit_table {
	struct pool names;
	VEC(struct jit_code) codes;
	VEC(struct jit_link) links;
	struct intmap newest_by_page; /* a link */
	size_t name_bytes;
	bool is_full;
};

void jit_table_deinit(struct jit_table *table);

/* The code at an address at a time, as an index from 1; 0 if unknown. */
uint32_t jit_table_find(const struct jit_table *table, uint64_t runtime_addr, uint64_t time_ns);
const char *jit_table_name(const struct jit_table *table, uint32_t code);

/* Both return how many bytes they have dealt with. The rest is unfinished, and must come again. */
size_t jit_parse_perf_map(struct jit_table *table, struct bytes text, uint64_t time_ns,
			  uint64_t surely_ns);

/* The flags are false at the start of the file, unless its clock is known to be of no use. */
struct jitdump_state {
	bool has_header, has_foreign_clock, is_damaged;
	uint64_t clock_offset_ns;   /* of its writer's time namespace */
	uint64_t first_ns, last_ns; /* a time outside these is from some other clock */
};

/*
 * It may deal with more than it was given: the machine code in a record is of no interest. The two
 * times are for records that have none on our clock.
 */
uint64_t jit_parse_dump(struct jit_table *table, struct jitdump_state *state, struct bytes bytes,
			uint64_t time_ns, uint64_t surely_ns);
