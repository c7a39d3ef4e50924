#include "analysis/query.h"

#include <math.h>

struct summer {
	struct stack_sums *sums;
	uint32_t *by_stack;   /* its first entry, from 1; nearly all stacks have one process name */
	struct intmap others; /* its entries for other names */
};

static struct weighted_stack *entry_for(struct summer *summer, uint32_t comm, uint32_t stack)
{
	__auto_type stacks = &summer->sums->stacks;
	uint32_t first = summer->by_stack[stack];
	uint64_t key = (uint64_t)comm << 32 | stack;

	if (first && stacks->items[first - 1].comm == comm)
		return &stacks->items[first - 1];
	uint32_t other = first ? intmap_get(&summer->others, key) : 0;

	if (other)
		return &stacks->items[other - 1];
	vec_push(stacks, (struct weighted_stack){ .comm = comm, .stack = stack });
	if (first)
		intmap_put(&summer->others, key, stacks->count);
	else
		summer->by_stack[stack] = stacks->count;
	return &stacks->items[stacks->count - 1];
}

int stack_sums_build(const struct profile *profile, const struct view_query *query,
		     struct stack_sums *sums, struct error *err)
{
	SCOPED(matcher_deinit) struct matcher matcher;
	int rc = matcher_init(&matcher, profile, &query->filter, err);

	if (rc < 0)
		return rc;
	AUTO_FREE uint32_t *by_stack = xcalloc(profile->stacks.count + 1, sizeof(*by_stack));
	struct summer summer = { .sums = sums, .by_stack = by_stack };

	vec_for_each(sample, &profile->samples) {
		int64_t weight = measure_of(&query->measure, profile, sample);

		if (!weight || !matcher_takes(&matcher, sample))
			continue;
		struct weighted_stack *entry =
			entry_for(&summer, matcher.tasks[sample->labels].comm, sample->stack);

		entry->weight = value_sum(entry->weight, weight);
		sums->total = value_sum(sums->total, weight);
	}
	intmap_deinit(&summer.others);
	return 0;
}

void stack_sums_deinit(struct stack_sums *sums)
{
	vec_free(&sums->stacks);
}

void measure_write_json(const struct measure *measure, int64_t total, struct json *json)
{
	json_text(json, "sample_type", measure->type);
	json_text(json, "unit", measure->unit);
	json_integer(json, "total", total);
}

int64_t round_value(double value)
{
	if (fabs(value) >= 0x1p63)
		return value < 0 ? INT64_MIN : INT64_MAX;
	return llrint(value);
}
