/*
 * The lines of `perf script`. A header is [COMM] [PID[/TID]] [[CPU]] [TIME:] [PERIOD] [EVENT:], and
 * a name may look like any of the rest, so it is taken apart from its time or event outwards.
 */
#pragma once

#include "profile/task.h"

struct span {
	const char *text;
	size_t length;
};

struct perf_header {
	struct span comm, event;
	int64_t pid, tid, cpu, time_ns, period; /* or NO_ID */
	bool has_ids;
	const char *frame; /* of a sample without a call chain, or NULL */
};

/* The fields that headers may have. What looks like another, and fits in a name, is part of it. */
struct perf_fields {
	bool has_ids, has_cpus, has_times, has_events;
};

#define PERF_ANY_FIELDS ((struct perf_fields){ true, true, true, true })

void perf_parse_header(const char *line, struct perf_fields fields, struct perf_header *header);

struct perf_frame {
	uint64_t address;
	struct span symbol; /* without its offset */
	uint64_t offset;
	struct span object;
	bool is_inlined;
};

/* ADDRESS [SYMBOL[+0xOFFSET]] [(OBJECT)] */
bool perf_parse_frame(const char *line, struct perf_frame *frame);

/* Whether a line that follows a header or a frame is a frame, and not the next header. */
bool perf_is_frame(const char *line);

/* Whether it is a frame that has lost its indent, as in pasted text, and names its object. */
bool perf_is_unindented_frame(const char *line);

struct perf_source {
	struct span file; /* empty if perf does not know */
	int64_t line;
	bool is_inlined;
};

/* What -F +srcline puts below a frame. */
bool perf_parse_source(const char *line, struct perf_source *source);

static inline char *span_copy(struct span span)
{
	return xstrndup(span.length ? span.text : "", span.length);
}
