/* Samples as slices: a thread's consecutive samples that share a frame form one. */
#pragma once

#include "profile/frames.h"
#include "profile/measure.h"
#include "profile/task.h"

struct sample_slicer {
	/* Called before a thread's slices. */
	void (*begin_thread)(void *context, const struct task *task);
	/* In the order of their starts, and outermost first. */
	void (*take_slice)(void *context, uint32_t frame, int64_t start_ns, int64_t duration_ns);
	void *context;
};

/*
 * For the profile of `frames`, all of whose samples have times. A sample lasts its weight if that
 * is a time, else one period, and never past the thread's next sample. A pause ends all slices.
 */
void slice_samples(struct frame_table *frames, const struct measure *measure,
		   const struct sample_slicer *slicer);
