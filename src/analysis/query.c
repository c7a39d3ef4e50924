#include "analysis/query.h"

/* Nearly all stacks have one process name, so its sum is indexed by stack and needs no hashing. */
struct first_entry {
	uint32_t number, comm; /* the number counts from 1 */
	int64_t weight;
};

/* `others` has the numbers of the entries for a stack's other names. */
static int64_t *sum_for(struct stack_sums *sums, struct first_entry *first, struct intmap *others,
			uint32_t comm, uint32_t stack)
{
	__auto_type stacks = &sums->stacks;
	uint64_t key = (uint64_t)comm << 32 | stack;

	if (first->number && first->comm == comm)
		return &first->weight;
	uint32_t other = first->number ? intmap_get(others, key) : 0;

	if (other)
		return &stacks->items[other - 1].weight;
	vec_push(stacks, (struct weighted_stack){ .comm = comm, .stack = stack });
	if (!first->number) {
		*first = (struct first_entry){ .number = stacks->count, .comm = comm };
		return &first->weight;
	}
	intmap_put(others, key, stacks->count);
	return &stacks->items[stacks->count - 1].weight;
}

int stack_sums_build(const struct profile *profile, const struct view_query *query,
		     struct stack_sums *sums, struct error *err)
{
	SCOPED(matcher_deinit) struct matcher matcher;
	int rc = matcher_init(&matcher, profile, &query->filter, err);

	if (rc < 0)
		return rc;
	AUTO_FREE struct first_entry *by_stack =
		xcalloc(profile->stacks.count + 1, sizeof(*by_stack));
	SCOPED(intmap_deinit) struct intmap others = { 0 };

	vec_for_each(sample, &profile->samples) {
		int64_t weight = matcher_value(&matcher, &query->measure, sample);

		if (!weight)
			continue;
		int64_t *sum = sum_for(sums, &by_stack[sample->stack], &others,
				       matcher.tasks[sample->labels].comm, sample->stack);

		*sum = value_sum(*sum, weight);
		sums->total = value_sum(sums->total, weight);
	}
	vec_for_each(entry, &sums->stacks)
		if (by_stack[entry->stack].comm == entry->comm)
			entry->weight = by_stack[entry->stack].weight;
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

void task_id_write_json(const char *key, int64_t id, struct json *json)
{
	if (id == NO_ID)
		json_text(json, key, NULL);
	else
		json_integer(json, key, id);
}

void unsampled_write_json(struct unsampled unsampled, struct json *json)
{
	if (!unsampled.missed_ns)
		return;
	json_integer(json, "unsampled_cpu_ns", unsampled.missed_ns);
	json_integer(json, "used_cpu_ns", unsampled.used_ns);
}
