/* The frames of language runtimes in one profile, and how well each runtime's were found. */
#pragma once

#include "record/recording.h"
#include "record/resolver.h"

/* The samples with one outcome. Its texts are copies, since it outlasts the resolver's. */
struct runtime_tally {
	struct runtime_outcome outcome;
	char *program, *problem;
	uint64_t samples;
};

struct runtime_frames {
	struct profile *profile;
	void *namers[RUNTIME_COUNT];
	struct intmap by_line[RUNTIME_COUNT]; /* locations */
	VEC(struct runtime_tally) tallies;    /* the first is for samples without a runtime */
};

void runtime_frames_init(struct runtime_frames *frames, struct profile *profile,
			 void *const *states);
void runtime_frames_deinit(struct runtime_frames *frames);

/* For a FRAME_OF_RUNTIME. */
uint32_t runtime_frames_at_line(struct runtime_frames *frames, const struct frame_pool *pool,
				const struct resolved_frame *frame);
uint32_t runtime_frames_in_generated_code(struct runtime_frames *frames, struct process *process,
					  const struct event *sample, uint64_t runtime_addr);

/* The index of the tally for a stack. */
uint32_t runtime_frames_tally(struct runtime_frames *frames, const struct resolver *resolver,
			      const struct resolved_stack *stack);

void runtime_frames_end_batch(struct runtime_frames *frames);

/* Adds the mappings, and tells the recording which programs lack their frames. */
void runtime_frames_finish(struct runtime_frames *frames, struct recording *recording);
