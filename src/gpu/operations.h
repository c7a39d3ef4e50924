/*
 * Puts *operations* into a profile: kernels, copies and memsets. Each is a sample at its start,
 * whose leaf is its name, on the stack that launched it. So a file keeps all that views need of it.
 */
#pragma once

#include "profile/profile.h"

#define NO_LAUNCH INT64_MIN

struct gpu_operation {
	int64_t start_ns, duration_ns; /* on the clock of the profile's time_ns */
	int64_t launch_ns;	       /* or NO_LAUNCH */
	uint32_t name;		       /* a location, from gpu_operation_name() */
	uint32_t labels; /* those of the launching thread, with `device` and `stream` */
};

struct gpu_operations {
	struct profile *profile;
	bool keeps_times;
	size_t count_index, time_index, queued_index; /* among a sample's values */
	uint32_t mapping, no_launch_stack;
	struct intmap names;
};

/* Adds the sample types, and makes device time the default. */
void gpu_operations_init(struct gpu_operations *operations, struct profile *profile,
			 bool keeps_times);
void gpu_operations_deinit(struct gpu_operations *operations);

/* The location of an operation's frame. `system_name` is its mangled name, or "". */
uint32_t gpu_operation_name(struct gpu_operations *operations, const char *name,
			    const char *system_name);

/* `launch_stack` is 0 if it is not known. */
void gpu_operations_add(struct gpu_operations *operations, const struct gpu_operation *operation,
			uint32_t launch_stack);

/* A stack of one frame, such as NO_LAUNCH_STACK. */
uint32_t gpu_marker_stack(struct profile *profile, const char *name);
