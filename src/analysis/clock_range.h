/* Choosing profiles by clock times. */
#pragma once

#include "base/moment.h"
#include "profile/profile.h"

/*
 * Returns whether the profile overlaps the range. If so, and its samples have times, it is
 * replaced by the part within. Without times it stays whole.
 */
bool clock_range_select(struct clock_range range, struct profile **profile);
