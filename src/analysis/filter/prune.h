/* The filters that change a profile once, as it is loaded. What they orphan stays in it. */
#pragma once

#include "profile/profile.h"

/* Drops the samples of pid 0, and of V8's (idle) and (program). Returns how many they were. */
int64_t prune_idle(struct profile *profile, bool has_v8_frames);

/*
 * Keeps the innermost `depth` locations of each stack, on a root that says so, as the recorder
 * does. Returns whether any stack was cut.
 */
bool prune_depth(struct profile *profile, uint32_t depth);
