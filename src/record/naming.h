/* Names the frames of a profile from its binaries, and says what is left without names. */
#pragma once

#include "record/binaries.h"

/* Frames that have better names already keep them. */
void naming_name_objects(struct profile *profile, struct binaries *binaries, object_notes *notes);

/* For a stored profile. `cache` may be NULL. */
void naming_name_kernel(struct profile *profile, struct binaries *binaries, const char *cache,
			object_notes *notes);
