/* Decodes perf's sample records, whose fields depend on their event. */
#pragma once

#include "source/event.h"
#include "source/perf_facts.h"

/* One counter's running total, where a sample reads its whole group. */
struct perf_reading {
	uint64_t id, total;
};

/* All zeros is ready. It is reused from sample to sample, and `event` points into it. */
struct perf_sample {
	struct event event; /* without names; its `counter` is the index of its event in the file */
	VEC(struct perf_reading) readings;

	vec_u64 kernel_frames, user_frames;
	struct registers registers;
	VEC(struct stack_page) pages;
};

void perf_sample_deinit(struct perf_sample *sample);

/* Returns false if it is damaged. */
bool perf_sample_decode(struct perf_sample *sample, const struct perf_facts *facts,
			struct bytes record);

/* The time at the end of any other record of the kernel's, or 0. */
uint64_t perf_record_time(const struct perf_facts *facts, struct bytes record);
