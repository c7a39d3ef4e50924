#include "gpu/idle.h"

#include <math.h>
#include <sys/param.h>

#include "profile/gpu_names.h"
#include "profile/sample_kind.h"
#include "profile/timeline.h"

/* Gaps that are too short for a sample each are pooled, until this many are due in them. */
#define POOL_PERIODS 16

/* What a pool has too many samples for makes up for later pools, up to so many times its noise. */
#define MAX_SURPLUS 3

/* Of a thread that launches nothing for long. */
#define MAX_KEPT_ACTIVITIES 1000000

struct gap {
	int64_t start_ns, end_ns;
	uint32_t device, thread, labels;
};

typedef VEC(struct gap) gap_list;

struct evidence {
	double weight_ns;
	uint32_t stack;
};

/* The parts of one thread's gaps that no exact activity covers, and the samples within them. */
struct gap_pool {
	gap_list holes;
	VEC(struct evidence) evidence;
	int64_t length_ns;
	double weight_ns;
	double shortfall_ns; /* by which the samples of its earlier pools were stretched */
};

void gpu_idle_init(struct gpu_idle *idle, const struct gpu_operations *of)
{
	const struct sample_kind *kind = &sample_kinds[KIND_GPU_IDLE];

	*idle = (struct gpu_idle){
		.of = of,
		.index = profile_add_sample_type(of->profile, kind->amount_type, kind->unit),
	};
}

void gpu_idle_deinit(struct gpu_idle *idle)
{
	vec_free(&idle->operations);
	vec_free(&idle->activities);
	vec_free(&idle->devices);
}

static void charge(struct gpu_idle *idle, const struct gap *gap, int64_t start_ns, int64_t end_ns,
		   uint32_t stack)
{
	struct profile *profile = idle->of->profile;

	if (end_ns <= start_ns)
		return;
	if (!stack && !idle->no_host_stack)
		idle->no_host_stack = gpu_marker_stack(profile, NO_HOST_STACK);
	int64_t *values = profile_add_sample(
		profile, (struct sample){ stack ?: idle->no_host_stack, gap->labels,
					  idle->of->keeps_times ? sample_time(start_ns) : 0 });

	values[idle->index] = value_sum(values[idle->index], end_ns - start_ns);
}

/*
 * The samples stand for all of the pool, and time for which the thread was preempted stays with the
 * code that it was in. But if it may have been blocked unseen, they may fall short only by what
 * chance explains, over all of its pools: else each short wait would go to the code around it.
 */
static double explain(const struct gpu_idle *idle, struct gap_pool *pool)
{
	double noise_ns = (3 * sqrt((double)pool->evidence.count) + 1) * (double)idle->period_ns;
	double shortfall_ns = pool->shortfall_ns + (double)pool->length_ns - pool->weight_ns;

	if (idle->has_waits)
		return (double)pool->length_ns;
	if (shortfall_ns > noise_ns && (double)pool->length_ns > pool->weight_ns)
		return pool->weight_ns;
	pool->shortfall_ns = fmax(shortfall_ns, -MAX_SURPLUS * noise_ns);
	return (double)pool->length_ns;
}

/* Lays the samples end to end over the holes, each with its share. */
static void empty_pool(struct gpu_idle *idle, struct gap_pool *pool)
{
	double scale = pool->weight_ns ? explain(idle, pool) / pool->weight_ns : 0, sum_ns = 0;
	struct gap *hole = pool->holes.items;
	int64_t done_ns = 0;

	for (size_t i = 0; i <= pool->evidence.count; i++) {
		struct evidence *sample =
			i < pool->evidence.count ? &pool->evidence.items[i] : NULL;

		sum_ns += sample ? scale * sample->weight_ns : 0;
		int64_t until_ns = sample ? MIN(llround(sum_ns), pool->length_ns) : pool->length_ns;

		while (done_ns < until_ns) {
			int64_t part_ns = MIN(until_ns - done_ns, hole->end_ns - hole->start_ns);

			charge(idle, hole, hole->start_ns, hole->start_ns + part_ns,
			       sample ? sample->stack : 0);
			done_ns += part_ns;
			hole->start_ns += part_ns;
			hole += hole->start_ns == hole->end_ns;
		}
	}
	pool->holes.count = pool->evidence.count = 0;
	pool->length_ns = 0;
	pool->weight_ns = 0;
}

static void add_hole(struct gap_pool *pool, struct gap hole, int64_t start_ns, int64_t end_ns)
{
	if (end_ns <= start_ns)
		return;
	hole.start_ns = start_ns;
	hole.end_ns = end_ns;
	vec_push(&pool->holes, hole);
	pool->length_ns += end_ns - start_ns;
}

/* `activity` is the first that ends after the gap's start, in the order of compare_activities(). */
static void explain_gap(struct gpu_idle *idle, struct gap_pool *pool, const struct gap *gap,
			const struct host_activity *activity)
{
	const struct host_activity *end = idle->activities.items + idle->activities.count;
	int64_t done_ns = gap->start_ns;

	for (;
	     activity < end && activity->thread == gap->thread && activity->start_ns < gap->end_ns;
	     activity++) {
		int64_t length_ns = activity->end_ns - activity->start_ns;
		int64_t from_ns = MAX(activity->start_ns, done_ns);
		int64_t to_ns = MIN(activity->end_ns, gap->end_ns);

		if (to_ns <= from_ns)
			continue;
		if (activity->weight_ns <= length_ns) {
			add_hole(pool, *gap, done_ns, from_ns);
			charge(idle, gap, from_ns, to_ns, activity->stack);
			done_ns = to_ns;
			continue;
		}
		double weight_ns =
			(double)activity->weight_ns * (double)(to_ns - from_ns) / (double)length_ns;

		vec_push(&pool->evidence, (struct evidence){ weight_ns, activity->stack });
		pool->weight_ns += weight_ns;
	}
	add_hole(pool, *gap, done_ns, gap->end_ns);
}

static int compare_operations(const void *left, const void *right)
{
	const struct gpu_busy *a = left, *b = right;

	return ORDER(a->start_ns, b->start_ns) ?: ORDER(a->launch_ns, b->launch_ns);
}

static int compare_activities(const void *left, const void *right)
{
	const struct host_activity *a = left, *b = right;

	return ORDER(a->thread, b->thread) ?: ORDER(a->start_ns, b->start_ns);
}

static int compare_gaps(const void *left, const void *right)
{
	const struct gap *a = left, *b = right;

	return ORDER(a->thread, b->thread)
		       ?: ORDER(a->device, b->device) ?: ORDER(a->start_ns, b->start_ns);
}

static void find_gaps(struct gpu_idle *idle, int64_t until_ns, gap_list *gaps)
{
	size_t kept = 0;

	vec_sort(&idle->operations, compare_operations);
	vec_for_each(next, &idle->operations) {
		if (next->start_ns >= until_ns) {
			idle->operations.items[kept++] = *next;
			continue;
		}
		struct busy_span *use = vec_slot(&idle->devices, next->device);
		bool is_after_hole = use->has_hole;

		use->has_hole = next->is_hole;
		if (next->is_hole)
			continue;
		if (!use->is_used)
			*use = (struct busy_span){ next->start_ns, next->start_ns,
						   .is_used = true };
		if (next->start_ns > use->last_ns && next->launch_ns > use->last_ns &&
		    !is_after_hole)
			vec_push(gaps, (struct gap){ use->last_ns, next->start_ns, next->device,
						     next->thread, next->labels });
		use->busy_ns += MAX(next->end_ns - MAX(next->start_ns, use->last_ns), 0);
		use->last_ns = MAX(use->last_ns, next->end_ns);
	}
	idle->operations.count = kept;
}

/* The first of a thread's activities that is not over by a time. */
static const struct host_activity *seek_activity(const struct gpu_idle *idle, uint32_t thread,
						 int64_t time_ns)
{
	size_t low = 0, high = idle->activities.count;

	while (low < high) {
		size_t middle = (low + high) / 2;
		const struct host_activity *activity = &idle->activities.items[middle];

		if (activity->thread < thread ||
		    (activity->thread == thread && activity->end_ns <= time_ns))
			low = middle + 1;
		else
			high = middle;
	}
	return idle->activities.items + low;
}

/* A gap that is still open began at its device's last operation. */
static void drop_activities(struct gpu_idle *idle, int64_t until_ns)
{
	size_t kept = 0;

	vec_for_each(use, &idle->devices)
		if (use->is_used && idle->activities.count <= MAX_KEPT_ACTIVITIES)
			until_ns = MIN(until_ns, use->last_ns);
	vec_for_each(activity, &idle->activities)
		if (activity->end_ns > until_ns)
			idle->activities.items[kept++] = *activity;
	idle->activities.count = kept;
}

void gpu_idle_settle(struct gpu_idle *idle, int64_t until_ns)
{
	AUTO_VEC gap_list gaps = { 0 };
	struct gap_pool pool = { 0 };
	int64_t enough_ns = POOL_PERIODS * idle->period_ns;

	find_gaps(idle, until_ns, &gaps);
	vec_sort(&gaps, compare_gaps);
	vec_reserve(&idle->activities, 1);
	vec_sort(&idle->activities, compare_activities);
	vec_for_each(gap, &gaps) {
		const struct gap *next = gap + 1 < gaps.items + gaps.count ? gap + 1 : NULL;
		bool is_last = !next || next->thread != gap->thread || next->device != gap->device;

		explain_gap(idle, &pool, gap, seek_activity(idle, gap->thread, gap->start_ns));
		if (is_last || pool.length_ns >= enough_ns)
			empty_pool(idle, &pool);
		if (is_last)
			pool.shortfall_ns = 0;
	}
	vec_free(&pool.holes);
	vec_free(&pool.evidence);
	drop_activities(idle, until_ns);
}
