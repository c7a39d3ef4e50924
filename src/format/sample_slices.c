#include "format/sample_slices.h"

#include "base/clock.h"
#include "profile/timeline.h"

struct thread {
	struct task task;
	vec_u32 samples; /* by time */
};

struct open_slice {
	uint32_t frame;
	size_t number;
};

struct walk {
	struct frame_table *frames;
	const struct profile *profile;
	const struct measure *measure;
	const struct sample_slicer *slicer;
	VEC(struct thread) threads;
	int weight_index;
	int64_t weight_unit_ns, period_ns;

	/* Slices are written in order of their starts, so a first pass over the thread finds their
	 * ends. */
	bool is_telling;
	VEC(int64_t) ends;
	size_t slice_count;
	VEC(struct open_slice) open;
	vec_u32 stack;
};

static void walk_deinit(struct walk *walk)
{
	vec_for_each(thread, &walk->threads)
		vec_free(&thread->samples);
	vec_free(&walk->threads);
	vec_free(&walk->ends);
	vec_free(&walk->open);
	vec_free(&walk->stack);
}

/* The idle task runs on all CPUs at once. Without a tid, the other labels identify a thread. */
static uint32_t intern_thread(struct pool *ids, const struct task *task)
{
	bool has_tid = task->tid != NO_ID;
	int64_t key[] = { task->host,
			  task->rank,
			  task->pid,
			  task->tid,
			  has_tid && task->tid ? 0 : task->cpu,
			  has_tid ? 0 : task->comm,
			  has_tid ? 0 : task->thread };

	return pool_intern(ids, key, sizeof(key));
}

static void group_by_thread(struct walk *walk)
{
	const struct profile *profile = walk->profile;
	AUTO_FREE struct task *tasks = profile_tasks(profile);
	SCOPED(pool_deinit) struct pool ids = { 0 };
	AUTO_VEC vec_u32 order = { 0 };

	profile_order_by_time(profile, &order);
	vec_for_each(index, &order) {
		const struct sample *sample = &profile->samples.items[*index];
		const struct task *task = &tasks[sample->labels];

		if (measure_of(walk->measure, profile, sample) <= 0)
			continue;
		struct thread *thread = vec_slot(&walk->threads, intern_thread(&ids, task) - 1);

		thread->task = *task;
		vec_push(&thread->samples, *index);
	}
}

static int64_t median_gap(const struct walk *walk)
{
	const struct sample *samples = walk->profile->samples.items;
	AUTO_VEC VEC(int64_t) gaps = { 0 };

	vec_for_each(thread, &walk->threads) {
		for (size_t i = 1; i < thread->samples.count; i++) {
			uint64_t gap = samples[thread->samples.items[i]].time_ns -
				       samples[thread->samples.items[i - 1]].time_ns;

			if (gap && gap <= INT64_MAX)
				vec_push(&gaps, (int64_t)gap);
		}
	}
	return gaps.count ? median_of(gaps.items, gaps.count) : (int64_t)NS_PER_MS;
}

/* It stops at INT64_MAX. */
static int64_t product(int64_t a, int64_t b)
{
	int64_t result;

	return __builtin_mul_overflow(a, b, &result) ? INT64_MAX : result;
}

static void choose_durations(struct walk *walk)
{
	const struct profile *profile = walk->profile;
	const struct measure *measure = walk->measure;
	int64_t unit_ns = unit_in_nanoseconds(profile_text(profile, profile->period_type.unit));

	walk->weight_index = unit_in_nanoseconds(measure->unit)
				     ? (int)measure->index
				     : measure_weight_index(profile, measure);
	if (walk->weight_index >= 0)
		walk->weight_unit_ns =
			unit_in_nanoseconds(measure_at(profile, walk->weight_index).unit);
	if (unit_ns && profile->period > 0 &&
	    (!strcmp(measure->type, "samples") || measure->per_sample))
		walk->period_ns = product(profile->period, unit_ns);
	else
		walk->period_ns = median_gap(walk);
}

static int64_t duration_of(const struct walk *walk, const struct sample *sample)
{
	int64_t weight = walk->weight_unit_ns
				 ? profile_values(walk->profile, sample)[walk->weight_index]
				 : 0;

	if (weight > 0)
		return product(weight, walk->weight_unit_ns);
	return product(measure_of(walk->measure, walk->profile, sample), walk->period_ns);
}

static void close_slices(struct walk *walk, size_t depth, int64_t end_ns)
{
	for (; walk->open.count > depth; walk->open.count--)
		walk->ends.items[walk->open.items[walk->open.count - 1].number] = end_ns;
}

static void open_slices(struct walk *walk, int64_t start_ns)
{
	while (walk->open.count < walk->stack.count) {
		struct open_slice slice = { walk->stack.items[walk->open.count],
					    walk->slice_count++ };

		vec_push(&walk->open, slice);
		vec_extend_to(&walk->ends, walk->slice_count);
		if (walk->is_telling)
			walk->slicer->take_slice(walk->slicer->context, slice.frame, start_ns,
						 walk->ends.items[slice.number] - start_ns);
	}
}

static size_t shared_depth(const struct walk *walk)
{
	size_t depth = 0;

	while (depth < walk->open.count && depth < walk->stack.count &&
	       walk->open.items[depth].frame == walk->stack.items[depth])
		depth++;
	return depth;
}

static void walk_thread(struct walk *walk, const struct thread *thread)
{
	bool is_wait = sample_type_nature(walk->measure->type) == SAMPLE_SPAN;
	bool is_exact = sample_kind_of_type(walk->measure->type) == &sample_kinds[KIND_SLICE];
	int64_t end_ns = 0, slack_ns = 0;

	walk->slice_count = 0;
	vec_for_each(index, &thread->samples) {
		const struct sample *sample = &walk->profile->samples.items[*index];
		int64_t start_ns = (int64_t)sample->time_ns,
			duration_ns = duration_of(walk, sample);
		/* The clock varies its phase, so a sample follows on unless a tick was skipped. */
		bool follows = start_ns - end_ns <= slack_ns;

		frame_table_stack(walk->frames, 0, sample->stack, &walk->stack);
		if (!walk->stack.count)
			vec_push(&walk->stack, frame_table_plain(walk->frames, NO_STACK_NAME, ""));
		close_slices(walk, follows ? shared_depth(walk) : 0,
			     end_ns < start_ns ? end_ns : start_ns);
		open_slices(walk, start_ns);
		end_ns = duration_ns < INT64_MAX - start_ns ? start_ns + duration_ns : INT64_MAX;
		slack_ns = duration_ns < walk->period_ns ? duration_ns : walk->period_ns;
		slack_ns -= slack_ns / (is_exact ? 1 : is_wait ? 2 : 20);
	}
	close_slices(walk, 0, end_ns);
}

void slice_samples(struct frame_table *frames, const struct measure *measure,
		   const struct sample_slicer *slicer)
{
	SCOPED(walk_deinit)
	struct walk walk = { frames, frames->profile, measure, .slicer = slicer };

	group_by_thread(&walk);
	choose_durations(&walk);
	vec_for_each(thread, &walk.threads) {
		slicer->begin_thread(slicer->context, &thread->task);
		walk.is_telling = false;
		walk_thread(&walk, thread);
		walk.is_telling = true;
		walk_thread(&walk, thread);
	}
}
