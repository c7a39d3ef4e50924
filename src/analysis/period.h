/* Choosing profiles by clock times. */
#pragma once

#include "base/moment.h"
#include "profile/profile.h"

/*
 * Returns whether the profile overlaps the period. If so, and its samples have times, it is
 * replaced by the part within. Without times it stays whole.
 */
bool period_select(struct period period, struct profile **profile);
