#include "analysis/clock_range.h"

#include "analysis/filter.h"

bool clock_range_select(struct clock_range range, struct profile **profile)
{
	struct timeline timeline = profile_timeline(*profile);
	int64_t start_ns = timeline.start_ns;
	int64_t end_ns = timeline.end_ns > start_ns ? timeline.end_ns : value_sum(start_ns, 1);
	bool is_empty = !(*profile)->samples.count && !(*profile)->slices.list.count;
	struct filter filter = { 0 };
	struct profile *part;
	struct error unused;

	if (start_ns >= range.until_ns || end_ns <= range.since_ns)
		return false;
	filter.range.has_start = range.since_ns > start_ns;
	filter.range.has_end = range.until_ns < end_ns;
	filter.range.start_ns = timeline_offset(&timeline, range.since_ns);
	filter.range.end_ns = timeline_offset(&timeline, range.until_ns);
	if (timeline.has_times && !is_empty && !filter_is_empty(&filter) &&
	    filter_apply(*profile, &filter, &part, &unused) == 0) {
		profile_free(*profile);
		*profile = part;
	}
	return true;
}
