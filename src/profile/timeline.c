#include "profile/timeline.h"

#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"

struct timeline profile_timeline(const struct profile *profile)
{
	struct timeline timeline = { profile->time_ns, .has_times = true };
	int64_t first = INT64_MAX, last = INT64_MIN;

	vec_for_each(sample, &profile->samples) {
		int64_t time = (int64_t)sample->time_ns;

		timeline.has_times &= time != 0;
		first = time && time < first ? time : first;
		last = time && time > last ? time : last;
	}
	/* A pprof file may give its samples times, and itself none. */
	if (!profile->time_ns && first != INT64_MAX && first > profile->duration_ns && first > 1)
		timeline.start_ns = first;
	timeline.end_ns =
		value_sum(timeline.start_ns, profile->duration_ns > 0 ? profile->duration_ns : 0);
	timeline.end_ns = last > timeline.end_ns ? last : timeline.end_ns;
	return timeline;
}

int timeline_require(const struct timeline *timeline, const char *what, struct error *err)
{
	if (timeline->has_times)
		return 0;
	return error_set(
		err, -ENODATA,
		"%s needs the time of each sample, and this profile has samples without "
		"one. Record with `ctprof record --timeline`, or give the agent --timeline",
		what);
}

bool timeline_ends_on_sample(const struct timeline *timeline, const struct profile *profile)
{
	vec_for_each(sample, &profile->samples)
		if (sample->time_ns && (int64_t)sample->time_ns == timeline->end_ns)
			return true;
	return false;
}

static int earliest_first(const void *left, const void *right, void *samples)
{
	const struct sample *all = samples;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return ORDER(all[a].time_ns, all[b].time_ns) ?: ORDER(a, b);
}

static bool is_sorted(const struct profile *profile)
{
	for (size_t i = 1; i < profile->samples.count; i++)
		if (profile->samples.items[i - 1].time_ns > profile->samples.items[i].time_ns)
			return false;
	return true;
}

void profile_order_by_time(const struct profile *profile, vec_u32 *indexes)
{
	vec_reserve(indexes, profile->samples.count);
	for (uint32_t i = 0; i < profile->samples.count; i++)
		vec_push(indexes, i);
	if (!is_sorted(profile))
		qsort_r(indexes->items, indexes->count, sizeof(uint32_t), earliest_first,
			profile->samples.items);
}

void profile_sort_by_time(struct profile *profile)
{
	AUTO_VEC vec_u32 indexes = { 0 };

	if (is_sorted(profile))
		return;
	profile_order_by_time(profile, &indexes);
	profile_keep_samples(profile, &indexes);
}

void profile_drop_timeline(struct profile *profile)
{
	uint32_t key = pool_find_text(&profile->strings, "cpu"),
		 set_count = pool_count(&profile->label_sets);
	AUTO_FREE uint32_t *without = xcalloc(set_count + 1, sizeof(*without));
	AUTO_VEC VEC(struct label) kept = { 0 };

	for (uint32_t id = 1; id <= set_count; id++) {
		size_t count;
		const struct label *set = profile_labels(profile, id, &count);

		kept.count = 0;
		for (size_t i = 0; i < count; i++)
			if (set[i].key != key)
				vec_push(&kept, set[i]);
		without[id] = profile_intern_labels(profile, kept.items, kept.count);
	}
	vec_for_each(sample, &profile->samples)
		sample->labels = without[sample->labels];
	profile_drop_times(profile);
}

void profile_list_spans(const struct profile *profile, span_list *spans)
{
	vec_for_each(span, &profile->spans)
		vec_push(spans, *span);
	if (profile->spans.count)
		return;
	struct timeline timeline = profile_timeline(profile);
	struct time_span span = { .start_ns = timeline.start_ns, .end_ns = timeline.end_ns };
	int64_t first_ns = span.end_ns;

	vec_for_each(sample, &profile->samples)
		first_ns = MIN(first_ns, (int64_t)sample->time_ns);
	/* The text of perf script tells no start, and its reader takes the whole second before. */
	if (timeline.has_times && span.start_ns < EARLIEST_DATE_NS &&
	    span.start_ns == first_ns - first_ns % (int64_t)NS_PER_S && first_ns < span.end_ns)
		span.start_ns = first_ns;
	if (span.start_ns < span.end_ns)
		vec_push(spans, span);
}

bool span_cut(struct time_span *span, int64_t start_ns, int64_t end_ns)
{
	if (span->is_whole)
		return span_middle(span) >= start_ns && span_middle(span) < end_ns;
	span->start_ns = MAX(span->start_ns, start_ns);
	span->end_ns = MIN(span->end_ns, end_ns);
	return span->start_ns < span->end_ns;
}

static int by_start(const void *left, const void *right)
{
	return ORDER(((const struct time_span *)left)->start_ns,
		     ((const struct time_span *)right)->start_ns);
}

void spans_join(span_list *spans)
{
	size_t count = 0;

	vec_sort(spans, by_start);
	vec_for_each(span, spans) {
		struct time_span *last = count ? &spans->items[count - 1] : NULL;

		if (last && span->start_ns <= last->end_ns)
			last->end_ns = MAX(last->end_ns, span->end_ns);
		else
			spans->items[count++] = *span;
	}
	spans->count = count;
}

int64_t spans_cover(span_list *spans, int64_t start_ns, int64_t end_ns)
{
	int64_t reached_ns = INT64_MIN;
	uint64_t sum = 0;

	vec_sort(spans, by_start);
	vec_for_each(whole, spans) {
		struct time_span span = *whole;

		if (!span_cut(&span, start_ns, end_ns) || span.end_ns <= reached_ns)
			continue;
		sum += (uint64_t)span.end_ns - MAX(span.start_ns, reached_ns);
		reached_ns = span.end_ns;
	}
	return (int64_t)MIN(sum, INT64_MAX);
}
