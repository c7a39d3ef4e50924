/* Decodes perf's sample records, from a ring or from perf.data. */
#pragma once

#include <linux/perf_event.h>

#include "event/event.h"

struct perf_sample_format {
	const struct perf_event_attr *attr; /* of its event, which decides what fields it has */
	bool is_simpleperf;
	bool is_foreign; /* of another architecture */
};

/* One counter's running total, where a sample reads its whole group. */
struct perf_reading {
	uint64_t id, total;
};

/* All zeros is ready. It is reused from sample to sample, and `event` points into it. */
struct perf_sample {
	struct event event; /* without names, and without `counter` */
	VEC(struct perf_reading) readings;
	uint64_t cookie; /* of user frames that were deferred; else 0 */

	vec_u64 kernel_frames, user_frames;
	struct registers registers;
	VEC(struct stack_page) pages;
};

void perf_sample_deinit(struct perf_sample *sample);

/* Returns false if it is damaged. */
bool perf_sample_decode(struct perf_sample *sample, const struct perf_sample_format *format,
			struct bytes record);

/* Gives a sample with a cookie its user frames. */
void perf_sample_set_deferred(struct perf_sample *sample, struct bytes addresses);

/* The size of those of the one-word `fields` that `present` has. Both are masks. */
static inline size_t perf_fields_size(uint64_t present, uint64_t fields)
{
	return sizeof(uint64_t) * __builtin_popcountll(present & fields);
}
