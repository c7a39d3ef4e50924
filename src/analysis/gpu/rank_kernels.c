#include "analysis/gpu/rank_kernels.h"

#include <math.h>
#include <sys/param.h>

#include "analysis/gpu/collectives.h"
#include "profile/gpu_names.h"
#include "profile/measure.h"

/* A straggler costs this share of the time, and this many times as much as any other rank. */
#define MIN_COST_SHARE 0.02
#define MIN_LEAD 1.5

/* How often one of several equal ranks may be named by chance. */
#define MAX_CHANCE 0.025

/* A rank that is always last, by about as much, needs only this many collectives. */
#define MIN_STEADY_COUNT 3

/* A rank's collectives on one GPU. A rank with several GPUs has each on all, so one is enough. */
struct source {
	const struct gpu *gpu;
	int64_t count, time_ns;
};

struct reading {
	struct rank_table *table;
	struct intmap verdicts;	    /* by a name: 2 for a collective, else 1 */
	VEC(struct source) sources; /* by rank */
	struct intmap keys;
	vec_u32 is_pairwise; /* by key: sends and receives need not end together */
	struct collectives all;
	int64_t base_ns; /* what their times count from */
	bool lacks_times;
};

static void reading_deinit(struct reading *reading)
{
	intmap_deinit(&reading->verdicts);
	vec_free(&reading->sources);
	intmap_deinit(&reading->keys);
	vec_free(&reading->is_pairwise);
	collectives_deinit(&reading->all);
}

static void take_kernel(struct reading *reading, const struct sample *sample, uint32_t rank,
			uint32_t name)
{
	const struct profile *profile = reading->table->profile;
	const struct gpu_list *gpus = &reading->table->gpus;
	const struct gpu *gpu = gpus_find(gpus, sample->labels);
	struct source *source = vec_slot(&reading->sources, rank);
	int64_t time_ns = sample_value(profile, sample, gpus->time_index);
	int64_t count = MAX(sample_value(profile, sample, gpus->count_index), 1);

	source->gpu = source->gpu ?: gpu;
	if (source->gpu != gpu)
		return;
	source->count = value_sum(source->count, count);
	source->time_ns = value_sum(source->time_ns, time_ns);
	reading->base_ns = reading->base_ns ?: (int64_t)sample->time_ns;
	int64_t start_ns = (int64_t)sample->time_ns - reading->base_ns;

	reading->lacks_times |= !sample->time_ns || count > 1 ||
				MAX(llabs(start_ns), time_ns) > COLLECTIVE_MAX_NS / 2;
	if (reading->lacks_times)
		return;
	uint32_t key = intmap_number(&reading->keys,
				     (uint64_t)name << 32 |
					     label_text(profile, sample->labels, GROUP_LABEL));

	if (key >= reading->is_pairwise.count)
		*vec_slot(&reading->is_pairwise, key) =
			!!strstr(profile_text(profile, name), "Send");
	vec_push(&reading->all.kernels,
		 (struct collective_kernel){ start_ns + time_ns, time_ns, rank, .key = key });
}

static void read_kernels(struct reading *reading)
{
	const struct rank_table *table = reading->table;
	const struct profile *profile = table->profile;

	vec_for_each(sample, &profile->samples) {
		const struct rank *rank = ranks_find(table, sample->labels);

		if (!rank || sample_value(profile, sample, table->gpus.time_index) <= 0)
			continue;
		uint32_t name = stack_leaf_string(profile, sample->stack);

		if (!intmap_get(&reading->verdicts, name))
			intmap_put(&reading->verdicts, name,
				   1 + gpu_is_collective(profile_text(profile, name)));
		if (intmap_get(&reading->verdicts, name) == 2)
			take_kernel(reading, sample, rank - table->ranks.items, name);
	}
}

static const struct collective *collective_of(const struct reading *reading,
					      const struct collective_kernel *kernel)
{
	return &reading->all.list.items[kernel->collective];
}

static bool counts(const struct collective *collective)
{
	return collective->is_in_common && collective->size > 1;
}

/* For how long each of the others waited, on average. */
static double wait_in(const struct collective *collective)
{
	return (collective->sum_ns - collective->size * (double)collective->shortest_ns) /
	       (collective->size - 1);
}

/* If two kernels are as short, neither came last. */
static bool has_last(const struct collective *collective)
{
	return counts(collective) && collective->shortest_ns < collective->second_ns;
}

static bool are_mostly_matched(const struct reading *reading)
{
	size_t all[2] = { 0 }, matched[2] = { 0 };

	vec_for_each(kernel, &reading->all.kernels) {
		bool is_pairwise = reading->is_pairwise.items[kernel->key];

		all[is_pairwise] += collective_of(reading, kernel)->is_in_common;
		matched[is_pairwise] += counts(collective_of(reading, kernel));
	}
	return 2 * matched[0] > all[0] || 2 * (matched[0] + matched[1]) > all[0] + all[1];
}

static void add_up_collectives(struct reading *reading)
{
	struct rank_table *table = reading->table;
	int64_t first_ns = INT64_MAX, last_ns = INT64_MIN;

	vec_for_each(collective, &reading->all.list) {
		struct rank *last = &table->ranks.items[collective->last_rank];

		if (!counts(collective))
			continue;
		table->collectives++;
		first_ns = MIN(first_ns, collective->end_ns - collective->longest_ns);
		last_ns = MAX(last_ns, collective->end_ns);
		if (!has_last(collective))
			continue;
		last->last_in++;
		last->caused_ns = value_sum(last->caused_ns, round_value(wait_in(collective)));
		last->alone_ns =
			value_sum(last->alone_ns, collective->second_ns - collective->shortest_ns);
	}
	vec_for_each(kernel, &reading->all.kernels) {
		const struct collective *collective = collective_of(reading, kernel);
		struct rank *rank = &table->ranks.items[kernel->rank];

		if (!counts(collective))
			continue;
		rank->is_compared = true;
		rank->span_ns = last_ns - first_ns;
		rank->wait_ns =
			value_sum(rank->wait_ns, kernel->duration_ns - collective->shortest_ns);
	}
}

/* That at least `hits` of some tries succeed, each with a chance between 0 and 1. */
static double binomial_tail(double hits, double tries, double chance)
{
	int sign;
	double sum = 0;

	for (size_t i = (size_t)hits; i <= (size_t)tries; i++) {
		double k = (double)i;

		sum += exp(lgamma_r(tries + 1, &sign) - lgamma_r(k + 1, &sign) -
			   lgamma_r(tries - k + 1, &sign) + k * log(chance) +
			   (tries - k) * log1p(-chance));
	}
	return sum;
}

/* How a rank did in its collectives with at least some wait. */
struct record {
	double tries, hits, expected, sum_ns, least_ns;
};

static struct record record_of(const struct reading *reading, uint32_t rank, double min_wait_ns)
{
	struct record record = { .least_ns = INFINITY };

	vec_for_each(kernel, &reading->all.kernels) {
		const struct collective *collective = collective_of(reading, kernel);

		if (kernel->rank != rank || !has_last(collective) ||
		    wait_in(collective) < min_wait_ns)
			continue;
		record.tries++;
		record.hits += collective->last_rank == rank;
		record.expected += 1.0 / collective->size;
		record.sum_ns += wait_in(collective);
		record.least_ns = fmin(record.least_ns, wait_in(collective));
	}
	return record;
}

static bool is_beyond_chance(struct record record, size_t ranks)
{
	if (record.tries < MIN_STEADY_COUNT)
		return false;
	/* The fewer they are, the steadier they must be: of three, none is under 0.8 of their mean.
	 */
	double steadiness = fmax(1.1 - record.tries / 10, 0.5);

	if (record.hits == record.tries &&
	    record.least_ns >= steadiness * record.sum_ns / record.tries)
		return true;
	/* Any of the ranks could have been the one, in either of the two tests. */
	return 2 * (double)ranks *
		       binomial_tail(record.hits, record.tries, record.expected / record.tries) <=
	       MAX_CHANCE;
}

/*
 * A rank that is late once in each step is last in only one of that step's collectives, but in the
 * one that matters. So it is judged by all of them, and also by those with the longer waits.
 */
static const struct rank *find_straggler(const struct reading *reading, size_t ranks)
{
	const struct rank_table *table = reading->table;
	const struct rank *worst = table->ranks.items;

	vec_for_each(rank, &table->ranks)
		worst = rank->caused_ns > worst->caused_ns ? rank : worst;
	if (!worst->last_in || (double)worst->caused_ns < MIN_COST_SHARE * (double)worst->span_ns)
		return NULL;
	vec_for_each(rank, &table->ranks)
		if (rank != worst && MIN_LEAD * (double)rank->caused_ns > (double)worst->caused_ns)
			return NULL;
	uint32_t index = worst - table->ranks.items;
	struct record all = record_of(reading, index, 0);
	struct record longer = record_of(reading, index, all.sum_ns / all.tries);

	/* They are chosen by their length, so that they are alike tells little unless they are few.
	 */
	longer.least_ns = longer.tries * 8 <= all.tries ? longer.least_ns : 0;
	return is_beyond_chance(all, ranks) || is_beyond_chance(longer, ranks) ? worst : NULL;
}

/* Ranks may have been recorded for different lengths of time, so all get the usual count. */
static void compare_totals(struct reading *reading)
{
	AUTO_VEC VEC(int64_t) numbers = { 0 };

	vec_for_each(source, &reading->sources)
		if (source->count > 0)
			vec_push(&numbers, source->count);
	double usual = (double)median_of(numbers.items, numbers.count);

	vec_for_each(source, &reading->sources) {
		struct rank *rank = &reading->table->ranks.items[source - reading->sources.items];

		if (source->count <= 0)
			continue;
		double scale = usual / (double)source->count;

		rank->is_compared = true;
		rank->wait_ns = round_value(scale * (double)source->time_ns);
		rank->span_ns = round_value(
			scale * ((double)source->gpu->gpu_ns + (double)source->gpu->host_idle_ns));
	}
}

void ranks_compare_kernels(struct rank_table *table)
{
	SCOPED(reading_deinit) struct reading reading = { .table = table };
	size_t ranks = 0;

	read_kernels(&reading);
	vec_for_each(source, &reading.sources)
		ranks += source->count > 0;
	if (ranks < 2)
		return;
	if (!reading.lacks_times)
		collectives_match(&reading.all);
	if (reading.lacks_times || !are_mostly_matched(&reading)) {
		table->method = RANKS_BY_COLLECTIVE_TIME;
		compare_totals(&reading);
		return;
	}
	table->method = RANKS_BY_COLLECTIVES;
	add_up_collectives(&reading);
	table->straggler = find_straggler(&reading, ranks);
}
