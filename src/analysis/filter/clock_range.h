/* Choosing profiles by clock times. */
#pragma once

#include "base/moment.h"
#include "profile/profile.h"

/*
 * Returns whether the profile overlaps the range. If so, and its samples have times, it is
 * replaced by the part within. Without times it stays whole.
 */
bool clock_range_select(struct clock_range range, struct profile **profile);

struct clock_range clock_range_of(const struct profile *profile);

/*
 * Where two periods are compared, a profile without times that both of them cut can stand for only
 * one. Returns whether that is not `ours`: the period of which it holds more gets it, or neither.
 */
bool clock_range_cedes(struct clock_range ours, struct clock_range rival,
		       const struct profile *profile);
