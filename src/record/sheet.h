/* One profile in the making. A recorder can fill several at once. */
#pragma once

#include "record/draft.h"
#include "record/jit_frames.h"
#include "record/kernel_frames.h"
#include "record/python_frames.h"
#include "record/recorded_files.h"
#include "record/user_frames.h"

struct sheet_options {
	const struct counter *const *counters; /* cpu-clock first */
	size_t counter_count;
	uint64_t period_ns;
	uint32_t first_counter;	   /* the number by which events know counters[0] */
	uint64_t start_ns, end_ns; /* of the samples that it takes; 0 for no limit */

	const struct own_hooks *hooks; /* borrowed; NULL for another tool's samples */
	bool timeline;
	bool defers_names;	  /* of kernel frames too, where they can be had later */
	uint64_t epoch_offset_ns; /* see clock_epoch_offset_ns() */
};

struct sheet {
	struct sheet_options options;
	struct profile *profile;
	struct recording_stats stats;

	struct kernel_frames kernel_frames;
	struct user_frames user_frames;
	struct jit_frames jit_frames;
	struct python_frames python_frames;
	struct sample_devices devices;
	struct label_keys keys;
	uint32_t markers[STACK_END_COUNT]; /* locations; 0 until needed */
	VEC(struct draft) unsettled;
};

/* `devices` and `marks` are as in struct sample_devices. */
struct sheet *sheet_new(const struct sheet_options *options, struct device_watch *devices,
			const kernel_marks *marks);
void sheet_free(struct sheet *sheet);

bool sheet_takes(const struct sheet *sheet, const struct event *sample);

/* `locations` are leaf first, and the draft lacks only its stack and its time. */
void sheet_add(struct sheet *sheet, const struct event *event, struct draft draft,
	       const vec_u32 *locations, enum stack_end end);
void sheet_end_batch(struct sheet *sheet);

/*
 * Hands over the profile, in which the frames in objects are yet to be named. Of the binaries it
 * sets only which object each mapping has. `files` is NULL for live events.
 */
void sheet_finish(struct sheet *sheet, const struct kallsyms *kernel, struct recorded_files *files,
		  struct recording *recording);
