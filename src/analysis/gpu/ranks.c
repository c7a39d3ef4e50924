#include "analysis/gpu/ranks.h"

#include <math.h>

#include "analysis/gpu/rank_kernels.h"
#include "analysis/gpu/rank_threads.h"
#include "analysis/tally.h"
#include "base/json.h"
#include "profile/measure.h"

/* Of each type. One must be at least this share of the wait that the straggler causes. */
#define MAX_DIFFERENCES 3
#define MIN_DIFFERENCE 0.05

/* Fewer samples than this between two ranks may be chance. */
#define MIN_GAP_PERIODS 10

/*
 * A straggler waits at most `ratio` times as long as any other rank, and at least `gap` of the time
 * less. The vaguer the evidence, the more it takes.
 */
static const struct {
	const char *name;
	double ratio, gap;
} methods[] = {
	[RANKS_BY_COLLECTIVES] = { .name = "collectives" },
	[RANKS_BY_COLLECTIVE_TIME] = { "collective_time", 0.6, 0.05 },
	[RANKS_BY_COMMUNICATION] = { "communication", 0.6, 0.05 },
	[RANKS_BY_BLOCKED_TIME] = { "blocked_time", 0.6, 0.1 },
	[RANKS_BY_CPU_TIME] = { "cpu_time", 0.85, 0.1 },
};

void ranks_deinit(struct rank_table *table)
{
	vec_free(&table->ranks);
	vec_free(&table->differences);
	vec_free(&table->by_labels);
	gpus_deinit(&table->gpus);
	own_code_deinit(&table->code);
}

bool profile_has_several_ranks(const struct profile *profile)
{
	uint32_t first = 0;

	for (uint32_t id = 1; id <= pool_count(&profile->label_sets); id++) {
		uint32_t name = label_text(profile, id, RANK_LABEL);

		first = first ?: name;
		if (name && name != first)
			return true;
	}
	return false;
}

static int by_name(const void *left, const void *right)
{
	return strverscmp(((const struct rank *)left)->name, ((const struct rank *)right)->name);
}

/* A launcher may have a rank too, so a rank's host is where most of its work is. */
static void find_hosts(struct rank_table *table, struct tally *work)
{
	tally_sort(work);
	vec_for_each(row, &work->rows) {
		struct rank *rank = &table->ranks.items[row->key];

		rank->host = rank->host ?: profile_text(table->profile, row->part);
	}
}

static void list_ranks(struct rank_table *table)
{
	const struct profile *profile = table->profile;
	int cpu = profile_find_time(profile, KIND_CPU);
	int off_cpu = profile_find_time(profile, KIND_OFF_CPU);
	SCOPED(intmap_deinit) struct intmap numbers = { 0 };
	SCOPED(tally_deinit) struct tally work = { 0 };
	AUTO_VEC VEC(bool) is_used = { 0 };

	vec_for_each(sample, &profile->samples)
		*vec_slot(&is_used, sample->labels) = true;
	for (uint32_t id = 0; id < is_used.count; id++) {
		uint32_t name = is_used.items[id] ? label_text(profile, id, RANK_LABEL) : 0;

		vec_push(&table->by_labels, name);
		if (name && intmap_number(&numbers, name) > table->ranks.count)
			vec_push(&table->ranks,
				 (struct rank){ .name = profile_text(profile, name) });
	}
	vec_sort(&table->ranks, by_name);
	vec_for_each(rank, &table->ranks)
		intmap_put(&numbers, pool_find_text(&profile->strings, rank->name),
			   rank - table->ranks.items + 1);
	vec_for_each(name, &table->by_labels)
		*name = intmap_get(&numbers, *name);
	AUTO_FREE struct task *tasks = profile_tasks(profile);

	vec_for_each(sample, &profile->samples) {
		struct rank *rank = ranks_find(table, sample->labels);
		int64_t cpu_ns = sample_value(profile, sample, cpu);
		int64_t gpu_ns = sample_value(profile, sample, table->gpus.time_index);

		if (!rank)
			continue;
		rank->cpu_ns = value_sum(rank->cpu_ns, cpu_ns);
		rank->gpu_ns = value_sum(rank->gpu_ns, gpu_ns);
		rank->off_cpu_ns =
			value_sum(rank->off_cpu_ns, sample_value(profile, sample, off_cpu));
		tally_add(&work,
			  (struct tally_row){ rank - table->ranks.items, tasks[sample->labels].host,
					      .time_ns = value_sum(cpu_ns, gpu_ns) });
	}
	find_hosts(table, &work);
}

/* By share too, since a rank that was recorded for a shorter time waits less as well. */
static bool waits_much_less(const struct rank_table *table, const struct rank *rank,
			    const struct rank *other)
{
	double wait_ns = (double)rank->wait_ns, other_ns = (double)other->wait_ns;
	double span_ns = (double)other->span_ns, ratio = methods[table->method].ratio;
	double noise_ns = table->method == RANKS_BY_COLLECTIVE_TIME
				  ? 0
				  : MIN_GAP_PERIODS * (double)profile_period_ns(table->profile);

	return other_ns - wait_ns > fmax(methods[table->method].gap * span_ns, noise_ns) &&
	       wait_ns <= ratio * other_ns &&
	       wait_ns * span_ns <= sqrt(ratio) * other_ns * (double)rank->span_ns;
}

static const struct rank *find_least_waiting(struct rank_table *table)
{
	struct rank *least = NULL;
	double sum_ns = 0, count = 0;

	vec_for_each(rank, &table->ranks)
		if (rank->is_compared && (!least || rank->wait_ns < least->wait_ns))
			least = rank;
	if (!least)
		return NULL;
	vec_for_each(rank, &table->ranks) {
		if (!rank->is_compared || rank == least)
			continue;
		if (!waits_much_less(table, least, rank))
			return NULL;
		sum_ns += (double)rank->wait_ns - (double)least->wait_ns;
		count++;
	}
	least->caused_ns = round_value(sum_ns / count);
	return least;
}

enum difference_type {
	OF_THREAD,
	OF_GPU_IDLE,
	OF_GPU,
	DIFFERENCE_TYPE_COUNT
};

/* A row's time is the straggler's less the others' average, and its count is the straggler's. */
static void tally_differences(struct rank_table *table, const struct rank_threads *threads,
			      struct tally *tallies)
{
	const struct profile *profile = table->profile;
	int64_t others = -1;

	vec_for_each(rank, &table->ranks)
		others += rank->is_compared;
	vec_for_each(sample, &profile->samples) {
		const struct rank *rank = ranks_find(table, sample->labels);

		if (!rank || !rank->is_compared)
			continue;
		const int64_t times_ns[] = {
			[OF_THREAD] = rank_threads_own_time(threads, sample),
			[OF_GPU_IDLE] = sample_value(profile, sample, table->gpus.idle_index),
			[OF_GPU] = sample_value(profile, sample, table->gpus.time_index),
		};

		for (size_t type = 0; type < DIFFERENCE_TYPE_COUNT && others > 0; type++) {
			int64_t time_ns = times_ns[type];

			if (time_ns <= 0)
				continue;
			uint32_t key = type == OF_GPU
					       ? stack_leaf_string(profile, sample->stack)
					       : own_code_find(&table->code, sample->stack).line;

			tally_add(&tallies[type],
				  rank == table->straggler
					  ? (struct tally_row){ key, 0, time_ns, time_ns }
					  : (struct tally_row){ key, 0, -time_ns / others, 0 });
		}
	}
}

static void find_differences(struct rank_table *table, const struct rank_threads *threads)
{
	static const char *const names[] = { "thread", "gpu_idle", "gpu" };
	struct tally tallies[DIFFERENCE_TYPE_COUNT] = { 0 };
	double least_ns = MIN_DIFFERENCE * (double)table->straggler->caused_ns;

	tally_differences(table, threads, tallies);
	for (size_t type = 0; type < DIFFERENCE_TYPE_COUNT; type++) {
		size_t limit = table->differences.count + MAX_DIFFERENCES;

		tally_sort(&tallies[type]);
		vec_for_each(row, &tallies[type].rows) {
			const char *name = pool_text(type == OF_GPU ? &table->profile->strings
								    : &table->code.texts,
						     row->key);

			if (table->differences.count == limit || (double)row->time_ns <= least_ns)
				break;
			if (type != OF_GPU || !gpu_is_collective(name))
				vec_push(&table->differences,
					 (struct rank_difference){
						 names[type], name, row->count,
						 value_difference(row->count, row->time_ns) });
		}
		tally_deinit(&tallies[type]);
	}
}

void ranks_build(struct rank_table *table, const struct profile *profile)
{
	SCOPED(rank_threads_deinit) struct rank_threads threads = { 0 };

	table->profile = table->code.profile = profile;
	gpus_read(&table->gpus, profile);
	list_ranks(table);
	if (table->ranks.count < 2)
		return;
	ranks_compare_kernels(table);
	rank_threads_read(&threads, table);
	if (table->method == RANKS_BY_NOTHING)
		rank_threads_compare(&threads);
	if (table->method != RANKS_BY_COLLECTIVES)
		table->straggler = find_least_waiting(table);
	if (table->straggler)
		find_differences(table, &threads);
}

static void write_rank(const struct rank *rank, struct json *json)
{
	json_begin_object(json, NULL);
	json_text(json, "rank", rank->name);
	if (*rank->host)
		json_text(json, "host", rank->host);
	json_integer(json, "cpu_ns", rank->cpu_ns);
	json_integer(json, "off_cpu_ns", rank->off_cpu_ns);
	json_integer(json, "gpu_ns", rank->gpu_ns);
	json_integer(json, "last_in", rank->last_in);
	if (rank->is_compared) {
		json_integer(json, "wait_ns", rank->wait_ns);
		json_integer(json, "caused_ns", rank->caused_ns);
	}
	json_end_object(json);
}

void ranks_write_json(const struct rank_table *table, FILE *to)
{
	SCOPED(json_deinit) struct json json;

	json_init(&json, to, false);
	json_begin_object(&json, NULL);
	json_text(&json, "straggler", table->straggler ? table->straggler->name : NULL);
	json_text(&json, "method", methods[table->method].name);
	json_integer(&json, "collectives", table->collectives);
	json_begin_array(&json, "ranks");
	vec_for_each(rank, &table->ranks)
		write_rank(rank, &json);
	json_end_array(&json);
	json_begin_array(&json, "differences");
	vec_for_each(difference, &table->differences) {
		json_begin_object(&json, NULL);
		json_text(&json, "type", difference->type);
		json_text(&json, "name", difference->name);
		json_integer(&json, "time_ns", difference->time_ns);
		json_integer(&json, "others_ns", difference->others_ns);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_end_object(&json);
}
