/* Slices as stacks: at any moment, a thread's stack is its open slices, in the order of their
 * starts. */
#pragma once

#include "format/import.h"

/* A time for which a slice was the innermost. Its first may have no length. */
struct slice_piece {
	const struct slice *slice;
	int64_t start_ns, end_ns;
	uint32_t stack;
	bool is_first;
};

typedef void slice_piece_taker(void *context, const struct slice_piece *piece);

/* Whether its times can be added and subtracted. Other slices have no pieces. */
bool slice_is_in_range(const struct slice *slice);

/* Goes through the pieces of each thread in turn. `tracks` chooses some by their ids, or is NULL.
 */
void slice_stacks_walk(struct import *import, const bool *tracks, slice_piece_taker *take,
		       void *context);

/* Who a track is: `thread` may be a process, or NULL. Rank, host and device are `process`'s. */
struct task slice_task(struct profile *profile, const struct track *thread,
		       const struct track *process);

/* Adds a sample of slice_time for each piece, and makes that the default type. */
int slice_stacks_add_samples(struct import *import, struct error *err);
