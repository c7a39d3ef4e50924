/* What to tell the user of objects that lack names for some frames, or that gave trouble. */
#pragma once

#include "profile/profile.h"

struct object_note {
	char *path;
	char *problem;		 /* NULL if it is merely stripped */
	int64_t unnamed_samples; /* with such a frame as their leaf, by object_notes_self() */
};

typedef VEC(struct object_note) object_notes;

/* Self samples by location id, of the first event that has any. The caller frees them. */
int64_t *object_notes_self(const struct profile *profile);

/* It copies the texts. */
void object_notes_add(object_notes *notes, const char *path, const char *problem, int64_t samples);
void object_notes_deinit(object_notes *notes);
