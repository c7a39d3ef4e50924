/* One profile in the making. A recorder can fill several at once. */
#pragma once

#include "perfdata/recorded_files.h"
#include "record/kernel_frames.h"
#include "record/pending_sample.h"
#include "record/user_frames.h"
#include "runtime/jit/frames.h"
#include "runtime/python/frames.h"

struct builder_options {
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

struct profile_builder {
	struct builder_options options;
	struct profile *profile;
	struct recording_stats stats;

	struct kernel_frames kernel_frames;
	struct user_frames user_frames;
	struct jit_frames jit_frames;
	struct python_frames python_frames;
	struct sample_devices devices;
	struct label_keys keys;
	uint32_t markers[STACK_END_COUNT]; /* locations; 0 until needed */
	VEC(struct pending_sample) unsettled;
};

/* `devices` and `ranges` are as in struct sample_devices. */
struct profile_builder *builder_new(const struct builder_options *options,
				    struct device_watch *devices, const kernel_ranges *ranges);
void builder_free(struct profile_builder *builder);

bool builder_takes(const struct profile_builder *builder, const struct event *sample);

/* `locations` are leaf first, and the pending lacks only its stack and its time. */
void builder_add(struct profile_builder *builder, const struct event *event,
		 struct pending_sample pending, const vec_u32 *locations, enum stack_end end);
void builder_end_batch(struct profile_builder *builder);

/*
 * Hands over the profile, in which the frames in objects are yet to be named. Of the binaries it
 * sets only which object each mapping has. `files` is NULL for live events.
 */
void builder_finish(struct profile_builder *builder, const struct kallsyms *kernel,
		    struct recorded_files *files, struct recording *recording);
