/*
 * A process's program, and a runtime's name for a thread, are known only from some time after its
 * start until shortly before its end. Its samples from before and after get them afterwards.
 */
#pragma once

#include "record/pending_sample.h"

/* All zeros is an empty one. */
struct late_labels {
	struct pool threads; /* their labels with the kernel's name */
	vec_u32 names;	     /* the runtime's first name for each */
};

void late_labels_deinit(struct late_labels *late);

/* For a sample whose thread a runtime has named. */
void late_labels_note_thread(struct late_labels *late, const struct pending_sample *sample);

void late_labels_apply(struct late_labels *late, struct profile *profile);
