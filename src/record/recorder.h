/* Builds a profile from events in the order of their times, whether live or replayed. */
#pragma once

#include "device/watch.h"
#include "record/kernel_marks.h"
#include "record/recorded_files.h"

struct recorder_options {
	const struct counter *const *counters; /* cpu-clock first */
	size_t counter_count;
	uint64_t period_ns;
	uint32_t max_depth;
	bool timeline;
	bool defers_names;	  /* of kernel frames too, where they can be had later */
	uint64_t epoch_offset_ns; /* see clock_epoch_offset_ns() */

	uint32_t main_pid;     /* whose executable comes first; 0 for the busiest */
	bool tracks_all;       /* else only the processes that it is told of, and their children */
	struct tables *tables; /* borrowed; NULL where the kernel does no unwinding */

	/* Borrowed. Without them all time is the CPU's, and no comment says so. */
	struct device_watch *devices;
	const kernel_marks *marks;
	struct recorded_files *files; /* borrowed; NULL unless the events are another tool's */
};

struct recorder;

struct recorder *recorder_new(const struct recorder_options *options);
void recorder_free(struct recorder *recorder);
DEFINE_AUTO(recorder_free, struct recorder *)

/* An event_handler, with the recorder as its context. */
void recorder_handle(void *context, const struct event *event);

/*
 * Call it after each run of events. Moves to `unknown_pids` the processes that it needs described
 * afresh, and returns whether the kernel got a new layout.
 */
bool recorder_end_batch(struct recorder *recorder, vec_u32 *unknown_pids);

const struct recording_stats *recorder_stats(const struct recorder *recorder);
bool recorder_has_kernel_frames(const struct recorder *recorder);

/*
 * Hands over the profile, in which the frames in objects are yet to be named. It takes over
 * `kernel`, which is parsed, perhaps from nothing. The recorder can only be freed afterwards.
 */
void recorder_finish(struct recorder *recorder, struct kallsyms kernel,
		     struct recording *recording);
