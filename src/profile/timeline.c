#include "profile/timeline.h"

#include <errno.h>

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
