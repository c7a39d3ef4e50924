/* Where a profile's weight lies. */
#pragma once

#include "profile/profile.h"

struct top_row {
	uint32_t name; /* a string of the profile */
	int64_t self;  /* in samples whose leaf it is */
	int64_t total; /* in samples that have it anywhere, counted once each */
};

struct top {
	VEC(struct top_row) rows; /* by self, then by total, heaviest first */
	int64_t total;
};

/* One row for each function name, inlined ones too. `value` indexes the sample types. */
void top_functions(const struct profile *profile, size_t value, struct top *top);
void top_deinit(struct top *top);

/* The weight of the samples whose leaf is each location, by its id. The caller frees it. */
int64_t *top_self_by_location(const struct profile *profile, size_t value);
