/* What each GPU did and why it idled, in words. */
#pragma once

#include "base/text.h"
#include "profile/profile.h"

/* Whether it was recorded with --gpu, or holds operations of a trace. */
bool profile_tells_of_gpus(const struct profile *profile);

/* Appends lines, which still have to be made harmless for a terminal. Empty ones lead its parts. */
void gpu_summary_describe(const struct profile *profile, text_list *lines);
