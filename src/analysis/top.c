#include "analysis/top.h"

struct tally {
	int64_t self, total;
	uint32_t last_stack; /* so that recursion counts once */
};

static int heaviest_first(const void *left, const void *right)
{
	const struct top_row *a = left, *b = right;

	return ORDER(b->self, a->self) ?: ORDER(b->total, a->total) ?: ORDER(a->name, b->name);
}

static void tally_stack(const struct profile *profile, uint32_t stack, int64_t weight,
			struct tally *by_name)
{
	for (uint32_t id = stack; id; id = profile_stack(profile, id).caller) {
		const struct location *location =
			profile_location(profile, profile_stack(profile, id).location);

		for (size_t i = 0; i < location->line_count; i++) {
			uint32_t function = profile_line(profile, location, i)->function;
			struct tally *tally = &by_name[profile_function(profile, function)->name];

			if (id == stack && i == 0)
				tally->self += weight;
			if (tally->last_stack != stack)
				tally->total += weight;
			tally->last_stack = stack;
		}
	}
}

void top_functions(const struct profile *profile, size_t value, struct top *top)
{
	uint32_t names = pool_count(&profile->strings) + 1;
	AUTO_FREE struct tally *by_name = xcalloc(names, sizeof(*by_name));
	AUTO_FREE int64_t *by_stack = xcalloc(profile->stacks.count + 1, sizeof(*by_stack));

	*top = (struct top){ 0 };
	vec_for_each(sample, &profile->samples) {
		by_stack[sample->stack] += profile_values(profile, sample)[value];
		top->total += profile_values(profile, sample)[value];
	}
	for (uint32_t stack = 1; stack <= profile->stacks.count; stack++)
		if (by_stack[stack])
			tally_stack(profile, stack, by_stack[stack], by_name);
	for (uint32_t name = 0; name < names; name++) {
		const struct tally *tally = &by_name[name];

		if (tally->last_stack)
			vec_push(&top->rows, (struct top_row){ name, tally->self, tally->total });
	}
	vec_sort(&top->rows, heaviest_first);
}

void top_deinit(struct top *top)
{
	vec_free(&top->rows);
}

int64_t *top_self_by_location(const struct profile *profile, size_t value)
{
	int64_t *weights = xcalloc(profile->locations.count + 1, sizeof(*weights));

	vec_for_each(sample, &profile->samples) {
		uint32_t leaf = sample->stack ? profile_stack(profile, sample->stack).location : 0;

		weights[leaf] += profile_values(profile, sample)[value];
	}
	return weights;
}
