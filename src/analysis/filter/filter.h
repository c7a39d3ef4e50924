/* Choosing samples and slices. */
#pragma once

#include "analysis/filter/frame_filter.h"
#include "profile/measure.h"
#include "profile/task.h"
#include "profile/timeline.h"

/* From the profile's start. Half-open for samples and waits; a slice only has to touch it. */
struct time_range {
	int64_t start_ns, end_ns;
	bool has_start, has_end;
};

/* All zeros takes everything. One entry of each list that has any must match. */
struct filter {
	vec_u64 pids, tids;
	text_list comms, threads, devices, hosts;
	text_list dsos;	  /* a path or its last part, of the leaf's object */
	text_list labels; /* KEY=VALUE. Those of one key are one list */
	struct time_range range;
	struct frame_filter frames; /* to hide frames, see frame_filter_hide() */
};

void filter_deinit(struct filter *filter);
bool filter_is_empty(const struct filter *filter);

/*
 * Takes a value as people type it. `name` is pid, tid, comm, thread, dso, device, host, label,
 * start or end; any other gives -ENOENT. The error starts with the name.
 */
int filter_set_plain(struct filter *filter, const char *name, const char *value, struct error *err);

/* The same, and also focus, ignore, hide and code. */
int filter_set(struct filter *filter, const char *name, const char *value, struct error *err);

/*
 * Makes `base` a copy of a filter with other values for some labels. `labels` are as filter_set()
 * takes them. A key such as comm or pid also replaces that list. The copy needs its deinit.
 */
int filter_with_labels(const struct filter *filter, char *const *labels, size_t count,
		       struct filter *base, struct error *err);

/* Likewise for one end of a range. `name` ends in "start" or "end". */
int time_range_set(struct time_range *range, const char *name, const char *value,
		   struct error *err);

/* The same on the profile's own clock. An open end is INT64_MIN or INT64_MAX. */
struct time_span time_range_span(const struct time_range *range, const struct timeline *timeline);

/* A filter that is prepared for one profile. Both must outlive it. */
struct matcher {
	const struct profile *profile;
	const struct filter *filter;
	struct timeline timeline;
	struct task *tasks;	    /* by label set */
	bool *label_sets;	    /* whether each matches */
	bool *stacks, *slice_names; /* likewise, or NULL if all do */
	int64_t first_ns, last_ns;  /* offsets, inclusive */
	vec_u32 span_types;	    /* see profile_span_types() */
	int wall_type;		    /* or -1 */
	struct intmap middles;	    /* the times that stand for whole windows */
};

/* Fails for a time range on samples without times. It needs its deinit even then. */
int matcher_init(struct matcher *matcher, const struct profile *profile,
		 const struct filter *filter, struct error *err);
void matcher_deinit(struct matcher *matcher);

/* When a sample was, as an offset. Only a span, such as a wait, has a length. */
struct stretch {
	int64_t start_ns, length_ns;
	size_t type; /* that has the length */
};

/* The part of a span that is within the range. It has no length if there is none. */
struct stretch matcher_cut_span(const struct matcher *matcher, const struct sample *sample);

/* Whether a sample's value of a type, if it has one, is the length of its span. */
static inline bool matcher_is_length(const struct matcher *matcher, struct stretch span,
				     size_t type)
{
	return span.length_ns && (type == span.type || (int)type == matcher->wall_type);
}

static inline bool matcher_takes(const struct matcher *matcher, const struct sample *sample)
{
	int64_t offset = timeline_offset(&matcher->timeline, sample->time_ns);

	if (offset > matcher->last_ns || !matcher->label_sets[sample->labels])
		return false;
	if (offset < matcher->first_ns &&
	    (!matcher->span_types.count || !matcher_cut_span(matcher, sample).length_ns))
		return false;
	return !matcher->stacks || matcher->stacks[sample->stack];
}

/* What a sample adds to a view: nothing unless it is taken, and of a span the part in the range. */
static inline int64_t matcher_value(const struct matcher *matcher, const struct measure *measure,
				    const struct sample *sample)
{
	int64_t value = measure_of(measure, matcher->profile, sample);

	if (!value || !matcher_takes(matcher, sample))
		return 0;
	if (!matcher->span_types.count)
		return value;
	struct stretch cut = matcher_cut_span(matcher, sample);

	return matcher_is_length(matcher, cut, measure->index)
		       ? measure_apply(measure, cut.length_ns)
		       : value;
}

/* By the ids, the names, and a process's device, host and rank. A process is taken if any of its
 * threads could be. */
bool matcher_takes_track(const struct matcher *matcher, uint32_t track);
bool matcher_takes_slice(const struct matcher *matcher, const struct slice *slice);

/*
 * A new profile of what matches, with nothing in it of the rest, and its comments recomputed.
 * Frames are hidden, and waits are cut to the range. Unless it has slices, its start and duration
 * narrow to the range.
 */
int filter_apply(const struct profile *profile, const struct filter *filter, struct profile **out,
		 struct error *err);
