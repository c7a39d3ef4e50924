/* Which fields a `perf script` text has, and which of its lines are no part of a sample. */
#pragma once

#include "base/cursor.h"
#include "format/perf_line.h"

#define PERF_RECORD_MARK "PERF_RECORD_"

struct perf_dialect {
	struct perf_fields fields;
	bool is_surely_perf;
	bool has_chains; /* as the blank lines between samples tell */
};

/* One line alone can be read in several ways, so the headers of the first lines vote. */
struct perf_dialect perf_detect_dialect(struct bytes head, size_t max_lines);

/* Whether a header has these fields. It may lack the CPU. */
bool perf_header_fits(const struct perf_header *header, struct perf_fields fields);

/* Side-band records, source code, and what perf says on stderr. */
bool perf_is_aside(const char *line);

/* As far as the line alone tells. One that a call chain directly follows is a header. */
bool perf_is_comment(const char *line);
