/* The times at which a profile was being recorded. A merge may have gaps and overlaps. */
#pragma once

#include "profile/profile.h"

/* Appends its spans, or else the one of its timeline, if that has a length. */
void profile_list_spans(const struct profile *profile, span_list *spans);

/* How much of the time from `start_ns` up to `end_ns` any of them covers. It sorts them. */
int64_t spans_cover(span_list *spans, int64_t start_ns, int64_t end_ns);

/* Gives the part within those times. Returns false if there is none. */
bool span_cut(struct time_span *span, int64_t start_ns, int64_t end_ns);

static inline int64_t span_middle(const struct time_span *span)
{
	return span->start_ns + (int64_t)(((uint64_t)span->end_ns - span->start_ns) / 2);
}
