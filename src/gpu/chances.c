#include "gpu/chances.h"

#include <math.h>

#define HALF_LIFE_S 1.0
#define FORGOTTEN 0.01	/* launches. Such a class is new again, and gets all its stacks */
#define EVEN_SHARE 0.25 /* of the budget, so that short kernels get stacks too */
#define SEARCH_STEPS 24
#define MAX_SCALE 1e5

void chances_count(struct chances *chances, const struct channel_record *record)
{
	struct class_use *use = &chances->classes[record->class % CHANNEL_CLASSES];

	if (!record->launch_id)
		return;
	use->launches += (float)(record->launch_id != use->last_launch);
	use->time_ns += (float)(record->end_ns - record->start_ns);
	use->last_launch = record->launch_id;
}

struct demand {
	uint32_t class;
	double launches, share;
};

typedef VEC(struct demand) demand_list;

/* A class cannot use more stacks than it has launches. This scale gives the rest to the others. */
static double find_scale(const demand_list *demands, double budget)
{
	double low = budget, high = MAX_SCALE * budget;

	for (int step = 0; step < SEARCH_STEPS; step++) {
		double scale = sqrt(low * high), used = 0;

		vec_for_each(demand, demands)
			used += fmin(demand->launches, scale * demand->share);
		*(used > budget ? &high : &low) = scale;
	}
	return low;
}

void chances_set(struct chances *chances, double seconds, uint32_t *to)
{
	AUTO_VEC demand_list demands = { 0 };
	double total_ns = 1, kept = exp2(-seconds / HALF_LIFE_S);

	for (uint32_t class = 0; class < CHANNEL_CLASSES; class ++) {
		struct class_use *use = &chances->classes[class];

		if (use->launches > FORGOTTEN) {
			vec_push(&demands, (struct demand){ class, use->launches, use->time_ns });
			total_ns += use->time_ns;
		} else if (use->launches) {
			*use = (struct class_use){ 0 };
			__atomic_store_n(&to[class], 0, __ATOMIC_RELAXED);
		}
		use->launches *= (float)kept;
		use->time_ns *= (float)kept;
	}
	/* A pause must not make the launches that follow it seem fewer than they are. */
	chances->seconds = demands.count ? chances->seconds + seconds : 0;
	vec_for_each(demand, &demands)
		demand->share = (1 - EVEN_SHARE) * demand->share / total_ns +
				EVEN_SHARE / (double)demands.count;
	double scale = find_scale(&demands, STACKS_PER_S * chances->seconds);

	vec_for_each(demand, &demands) {
		double chance = fmin(scale * demand->share / demand->launches, 1);

		__atomic_store_n(&to[demand->class], (uint32_t)fmax(ceil(chance * ALWAYS_MARK), 1),
				 __ATOMIC_RELAXED);
	}
	chances->seconds *= kept;
}
