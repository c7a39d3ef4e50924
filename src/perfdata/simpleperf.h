/* What Android's simpleperf adds to perf.data: events' names, and the symbols that were sampled. */
#pragma once

#include "perfdata/facts.h"

#define SIMPLEPERF_FIRST_FEATURE 128
#define SIMPLEPERF_INITIAL_MAPS 134 /* a feature that holds records */

enum simpleperf_record {
	SIMPLEPERF_FIRST_RECORD = 32768, /* from here on, `misc` is the top half of the size */
	SIMPLEPERF_KALLSYMS,
	SIMPLEPERF_PIECE = 32772, /* of a record that is too long for one */
	SIMPLEPERF_LAST_PIECE,
	SIMPLEPERF_EVENT_IDS,
};

/* In a mapping's protection: its symbols have run-time addresses. */
#define SIMPLEPERF_JIT_PROTECTION 0x4000

/* These return false if it is damaged. `body` is a record without its header. */
bool simpleperf_add_feature(struct perf_facts *facts, uint64_t feature, struct bytes data);
bool simpleperf_add_record(struct perf_facts *facts, uint32_t type, struct bytes body);

/* NULL if there is none. */
const struct dumped_file *simpleperf_file(const struct perf_facts *facts, const char *path);
const struct dumped_symbol *simpleperf_symbol(const struct dumped_file *file, uint64_t vaddr);
