/* V8's CPU profiles: a .cpuprofile file, or the parts of one inside a trace. */
#pragma once

#include "base/json_read.h"
#include "format/call_tree.h"
#include "format/format.h"
#include "profile/task.h"

/* A run of samples and deltas. A trace's may come out of order. */
struct v8_chunk {
	int64_t time_ns;
	size_t first_sample, sample_count, first_delta, delta_count;
};

/* All zeros is an empty one. */
struct v8_profile {
	struct call_tree tree;
	VEC(struct v8_chunk) chunks;
	VEC(int64_t) samples, deltas;
	int64_t start_ns, end_ns;
};

void v8_profile_deinit(struct v8_profile *v8);

/* `part` may have nodes, samples, startTime and endTime. `time_ns` orders it among the others. */
int v8_profile_add(struct v8_profile *v8, struct import *import, struct json_ref part,
		   struct json_ref deltas, int64_t time_ns, struct error *err);

/* Adds its samples to the profile, idle ones too, `base_ns` later than it says. */
int v8_profile_finish(struct v8_profile *v8, struct import *import, const struct task *task,
		      int64_t base_ns, struct error *err);

/* For a document that should be one V8 profile. */
int cpuprofile_from_json(struct import *import, struct json_ref top, struct error *err);

bool cpuprofile_matches(struct bytes head);
int cpuprofile_read(struct import *import, struct error *err);
