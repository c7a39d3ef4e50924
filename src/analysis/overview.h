/* What a profile holds, in a few numbers. */
#pragma once

#include "analysis/query.h"

/* All zeros is an empty one. */
struct overview {
	const struct profile *profile;
	struct timeline timeline;
	VEC(int64_t) totals; /* by sample type */
	vec_u32 label_keys;
	size_t stacks, processes, threads;
	const char *default_type;
};

void overview_build(const struct profile *profile, struct overview *overview);
void overview_deinit(struct overview *overview);

/* Adds its members to the object that is being written. */
void overview_write_json(const struct overview *overview, struct json *json);
