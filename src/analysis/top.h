/* Where a profile's weight lies. */
#pragma once

#include "analysis/flame/flame.h"

struct top_row {
	const char *text; /* its name, or one made from its address */
	uint32_t name;	  /* the same as a string of the profile; 0 for a made one */
	int64_t self;	  /* in samples whose leaf it is */
	int64_t total;	  /* in samples that have it anywhere, counted once each */

	/* After top_compare(). The base's values are not scaled. */
	int64_t self_change, total_change, base_self, base_total;
};

/* All zeros is an empty one. */
struct top {
	VEC(struct top_row) rows; /* by self, then by total, heaviest first */
	int64_t total, base_total;
	struct measure measure;
	struct unsampled unsampled;
	bool has_changes;
	struct frame_table frames;
};

/* One row for each function name, inlined ones too. */
int top_build(const struct profile *profile, const struct view_query *query, struct top *top,
	      struct error *err);
void top_deinit(struct top *top);

/* The same, by the names that a flame tree with these options has. */
int top_build_flavored(const struct profile *profile, const struct view_query *query,
		       const struct flame_options *options, struct top *top, struct error *err);

/* The named functions of a whole profile. `value` indexes the sample types. */
void top_functions(const struct profile *profile, size_t value, struct top *top);

/*
 * Sets each row's change from a base whose values are multiplied by `scale`, and adds the functions
 * that only the base has. The largest changes then come first.
 */
void top_compare(struct top *top, const struct top *base, double scale);

/* {sample_type, unit, total, functions: [{name, self, total}]}, with the first `max_rows`. */
void top_write_json(const struct top *top, size_t max_rows, FILE *to);

/* The weight of the samples whose leaf is each location, by its id. The caller frees it. */
int64_t *top_self_by_location(const struct profile *profile, size_t value);
