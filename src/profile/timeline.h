/* A profile over time, and the spans in which it was recorded. Those of a merge may overlap. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/* Clocks that count from boot stay far below this, and the wall clock passed it in 2001. */
#define EARLIEST_DATE_NS 1000000000000000000

struct timeline {
	int64_t start_ns; /* what ranges and heat maps count from */
	int64_t end_ns;	  /* no sample or slice is later */
	bool has_times;	  /* every sample has one */
};

/* Looks at every sample. */
struct timeline profile_timeline(const struct profile *profile);

/* Fails with -ENODATA unless there are times. `what` needs them, as in "a heat map". */
int timeline_require(const struct timeline *timeline, const char *what, struct error *err);

/* Whether a sample is at the very end, where a half-open range up to `end_ns` misses it. */
bool timeline_ends_on_sample(const struct timeline *timeline, const struct profile *profile);

/* Times from a file may be anything, so this wraps around. */
static inline int64_t timeline_offset(const struct timeline *timeline, uint64_t time_ns)
{
	return (int64_t)(time_ns - (uint64_t)timeline->start_ns);
}

/* For a reader. A sample's time of 0 stands for none, so a real one must be at least 1. */
static inline uint64_t sample_time(int64_t time_ns)
{
	return time_ns > 0 ? time_ns : 1;
}

/* Fills an empty list with the samples' indexes, earliest first. Equal times keep their order. */
void profile_order_by_time(const struct profile *profile, vec_u32 *indexes);
void profile_sort_by_time(struct profile *profile);

/* Leaves what a recording without --timeline has: no times, and no `cpu` label. */
void profile_drop_timeline(struct profile *profile);

/* Appends a profile's spans, or else the one of its timeline, if that has a length. */
void profile_list_spans(const struct profile *profile, span_list *spans);

/* Sorts them, and makes one of those that overlap or touch. */
void spans_join(span_list *spans);

/* How much of the time from `start_ns` up to `end_ns` any of them covers. It sorts them. */
int64_t spans_cover(span_list *spans, int64_t start_ns, int64_t end_ns);

/* Gives the part within those times. Returns false if there is none. */
bool span_cut(struct time_span *span, int64_t start_ns, int64_t end_ns);

static inline int64_t span_middle(const struct time_span *span)
{
	return span->start_ns + (int64_t)(((uint64_t)span->end_ns - span->start_ns) / 2);
}
