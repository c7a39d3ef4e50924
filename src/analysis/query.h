/*
 * What a view is of. Views take a const profile and a query, and keep no state elsewhere, so any
 * number of threads may share a profile. The profile must outlive their results.
 */
#pragma once

#include "analysis/filter/filter.h"
#include "base/json.h"
#include "profile/measure.h"

/* It owns nothing: a copy with another range shares the filter's lists. */
struct view_query {
	struct filter filter;
	struct measure measure;
};

struct weighted_stack {
	uint32_t comm, stack;
	int64_t weight;
};

/* The matching samples, summed by process name and stack, in the order of their first ones. */
struct stack_sums {
	VEC(struct weighted_stack) stacks;
	int64_t total;
};

/* Fills sums that are all zeros. */
int stack_sums_build(const struct profile *profile, const struct view_query *query,
		     struct stack_sums *sums, struct error *err);
void stack_sums_deinit(struct stack_sums *sums);

/* Adds sample_type, unit and total to the object that is being written. */
void measure_write_json(const struct measure *measure, int64_t total, struct json *json);

/* Writes a pid or tid, or null for NO_ID. */
void task_id_write_json(const char *key, int64_t id, struct json *json);

/* Adds unsampled_cpu_ns and used_cpu_ns to the object that is being written, if any was missed. */
void unsampled_write_json(struct unsampled unsampled, struct json *json);
