/* The Python frames of one profile. */
#pragma once

#include "record/recording.h"
#include "runtime/python/interleave.h"
#include "runtime/python/watch.h"

/* Of the samples in which one interpreter was evaluating. */
struct python_tally {
	char *path, *problem; /* copies, since its build may be dropped; the problem may be "" */
	uint64_t with_python, without_python;
};

struct python_frames {
	struct profile *profile;
	struct intmap by_place, by_line; /* locations */
	VEC(struct python_tally) tallies;
	uint64_t lacking_samples;

	/* Scratch. */
	VEC(struct python_native) natives;
	struct python_mixed mixed;
	vec_u32 native_locations;
};

/* A sample's user stack, leaf first. */
struct python_sample {
	const struct python_watch *watch;
	const struct python_interpreter *interpreter;
	const struct process *process;
	const struct python_stack *stack; /* or NULL */
	const uint64_t *frames;
	size_t frame_count;
	const vec_u32 *stack_pointers; /* of the first frames */
	size_t max_depth;	       /* of all locations */
	bool shows_interpreter;
};

void python_frames_deinit(struct python_frames *frames);

/* The last `frame_count` locations are those of the native frames. Returns the new end. */
enum stack_end python_frames_add(struct python_frames *frames, const struct python_sample *sample,
				 vec_u32 *locations, enum stack_end end);

/* Adds the mapping, and says which interpreters have no Python frames. */
void python_frames_finish(struct python_frames *frames, struct recording *recording);
