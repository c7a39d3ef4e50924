/* Android's runtime has frames of its own between those of Java methods. */
#pragma once

#include "profile/profile.h"

/* Takes each run of them that adjoins a Java frame out of the samples' stacks. */
void art_frames_hide(struct profile *profile, const vec_u32 *java_locations);
