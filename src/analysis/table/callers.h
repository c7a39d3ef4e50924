/* Who calls a function, and what it calls. */
#pragma once

#include "analysis/table/top.h"

/*
 * A row's `total` is the weight of the samples that have that call, counted once each. A call of
 * the function by itself has no row. All zeros is an empty one.
 */
struct callers {
	const struct function_match *function;
	int64_t self, total;
	struct top callers,
		callees; /* heaviest first. Both have the selection's total and measure */
};

/* The function must outlive the result. */
int callers_build(const struct profile *profile, const struct view_query *query,
		  const struct function_match *function, struct callers *result, struct error *err);
void callers_deinit(struct callers *result);

/*
 * {sample_type, unit, function, file, self, total, selection_total, callers: [{name, value}],
 * callees: [{name, value}]}, with the first `max_rows` of each list.
 */
void callers_write_json(const struct callers *result, size_t max_rows, FILE *to);
