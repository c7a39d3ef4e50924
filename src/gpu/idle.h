/*
 * Why a device idled. A *gap* lies between its operations. It is the host's if the next operation
 * was launched after the gap began, and is then charged to what the launching thread did meanwhile.
 */
#pragma once

#include "gpu/operations.h"

/* No time that is given here may lie further than this from 0. */
#define GPU_MAX_TIME_NS (INT64_MAX / 2)

/* When an operation kept its device busy. */
struct gpu_busy {
	int64_t start_ns, end_ns, launch_ns;
	uint32_t device, thread; /* small numbers of the caller's, from 1. The thread may be 0 */
	uint32_t labels;	 /* for a gap before it: its own, without `stream` */
	bool is_hole; /* no operation, but a moment at which some are missing: its gap is nobody's
		       */
};

/*
 * What a thread did. If it stands for more than its own length, as a CPU sample does, it tells only
 * what was going on around then. The others of one thread must not overlap.
 */
struct host_activity {
	int64_t start_ns, end_ns, weight_ns;
	uint32_t thread, stack;
};

/* From a device's first operation to the end of its last. */
struct busy_span {
	int64_t first_ns, last_ns, busy_ns;
	bool is_used, has_hole;
};

struct gpu_idle {
	/* The caller adds to these two, in any order. */
	VEC(struct gpu_busy) operations;
	VEC(struct host_activity) activities;

	VEC(struct busy_span) devices; /* by their numbers, as far as is settled */
	int64_t period_ns;	       /* of the CPU samples, or 0 */
	bool has_waits;		       /* blocked time is among the activities */

	const struct gpu_operations *of;
	size_t index;
	uint32_t no_host_stack;
};

/* Adds the sample type to the profile of `of`. */
void gpu_idle_init(struct gpu_idle *idle, const struct gpu_operations *of);
void gpu_idle_deinit(struct gpu_idle *idle);

/* Charges the gaps before the operations that start before a time, and lets go of those. */
void gpu_idle_settle(struct gpu_idle *idle, int64_t until_ns);
