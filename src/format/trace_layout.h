/*
 * A profile as slices on tracks, for the formats that hold those: its own slices, its operations
 * and idle time on the tracks of their devices, and its other samples on those of their threads.
 */
#pragma once

#include "profile/frames.h"
#include "profile/measure.h"

struct trace_layout {
	/* All tracks, the profile's own under the same ids, and the slices made of operations. */
	struct slices made;
	int64_t base_ns; /* nothing is earlier */

	const struct profile *profile;
	struct frame_table frames;
	struct intmap taken;   /* the tracks that have slices */
	struct intmap threads; /* the tracks for samples, by those that were wanted */
	struct pool keys;      /* of processes and streams */
	vec_u32 keyed;	       /* their tracks */
	struct intmap taken_pids;
};

/* `launch` is that of an operation, or NULL. Texts and links are in `from`, and tracks in `made`.
 */
typedef void slice_taker(void *context, const struct slices *from, const struct slice *slice,
			 const struct slice *launch);

/* Fails unless the samples have times. `what` needs them. The layout starts as all zeros. */
int trace_layout_init(struct trace_layout *layout, const struct profile *profile, const char *what,
		      struct error *err);
void trace_layout_deinit(struct trace_layout *layout);

/* Goes through all slices, once. It adds the tracks of threads that only have samples. */
void trace_layout_walk(struct trace_layout *layout, const struct measure *measure,
		       slice_taker *take, void *context);
