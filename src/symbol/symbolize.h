/* Symbolizes a whole profile from its binaries, and notes what is left without names. */
#pragma once

#include "symbol/binaries.h"
#include "symbol/object_notes.h"
#include "symbol/symbolizer.h"

/* The first half of symbolize_objects(); symbolize() is the second. */
void symbolize_list_jobs(const struct profile *profile, const struct binaries *binaries,
			 struct unwind_cache *unwind, symbol_jobs *jobs);

/* Frames that have better names already keep them. */
void symbolize_objects(struct profile *profile, struct binaries *binaries, object_notes *notes);

/* For a stored profile. `cache` may be NULL. */
void symbolize_kernel(struct profile *profile, struct binaries *binaries, const char *cache,
		      object_notes *notes);
