/* Gives equal locations one id. All zeros is an empty index, which then serves one profile. */
#pragma once

#include "profile/profile.h"

struct location_index {
	struct pool keys;
	vec_u32 ids;	 /* by key */
	vec_u64 scratch; /* a key */
};

void location_index_deinit(struct location_index *index);

/* The innermost line comes first. */
uint32_t location_index_intern(struct location_index *index, struct profile *profile,
			       struct location location, const struct line *lines, size_t count);
