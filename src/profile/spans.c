#include "profile/spans.h"

#include <sys/param.h>

#include "base/clock.h"
#include "profile/timeline.h"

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

static int earliest_first(const void *left, const void *right)
{
	return ORDER(((const struct time_span *)left)->start_ns,
		     ((const struct time_span *)right)->start_ns);
}

int64_t spans_cover(span_list *spans, int64_t start_ns, int64_t end_ns)
{
	int64_t reached_ns = INT64_MIN;
	uint64_t sum = 0;

	vec_sort(spans, earliest_first);
	vec_for_each(whole, spans) {
		struct time_span span = *whole;

		if (!span_cut(&span, start_ns, end_ns) || span.end_ns <= reached_ns)
			continue;
		sum += (uint64_t)span.end_ns - MAX(span.start_ns, reached_ns);
		reached_ns = span.end_ns;
	}
	return (int64_t)MIN(sum, INT64_MAX);
}
