#include "analysis/gpu/collectives.h"

#include <math.h>
#include <sys/param.h>

/* Kernels end together if they do within this, and half of the shorter one. */
#define TOLERANCE_NS 50000

/* Two clocks drift apart by at most one part in this many. */
#define DRIFT_DIVISOR 5000

/* A clock's offset is tried on some kernels of its rank. Each anchor proposes offsets. */
#define PROBES 32
#define ANCHORS 5
#define MAX_TRIALS_IN_ALL (1 << 20)
#define MIN_TRIALS 64
#define MAX_TRIALS 4096

/* In bits, that of a miss by about a millisecond. */
#define MAX_COST 10.0

struct known_end {
	uint32_t key, collective;
	int64_t end_ns;
};

struct matching {
	struct collectives *all;
	VEC(struct known_end) ends; /* of the ranks so far, by key and time */
	int64_t first_ns, last_ns;  /* among those */
	size_t trials;		    /* for each anchor */
};

/* What to add to a rank's times, as of one of them. */
struct clock {
	int64_t offset_ns, as_of_ns;
};

/* How well an offset fits. `inside` counts the probes within the time of the known ends. */
struct fit {
	struct clock clock; /* as of the rank's first kernel */
	double cost, inside_cost;
	size_t inside, matched;
};

void collectives_deinit(struct collectives *collectives)
{
	vec_free(&collectives->kernels);
	vec_free(&collectives->list);
}

static int by_rank_and_time(const void *left, const void *right)
{
	const struct collective_kernel *a = left, *b = right;

	return ORDER(a->rank, b->rank) ?: ORDER(a->end_ns, b->end_ns);
}

static int by_key_and_time(const void *left, const void *right)
{
	const struct known_end *a = left, *b = right;

	return ORDER(a->key, b->key) ?: ORDER(a->end_ns, b->end_ns);
}

static size_t count_before(const struct matching *matching, uint32_t key, int64_t end_ns)
{
	struct known_end wanted = { key, .end_ns = end_ns };
	size_t low = 0, high = matching->ends.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (by_key_and_time(&matching->ends.items[middle], &wanted) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* No time of a kernel is larger, so the limit only keeps nonsense from overflowing. */
static int64_t bounded(int64_t time_ns)
{
	return MAX(MIN(time_ns, COLLECTIVE_MAX_NS), -COLLECTIVE_MAX_NS);
}

/* The collective that ends with a kernel, or NULL. A match corrects the clock for its drift. */
static struct collective *follow(const struct matching *matching, struct clock *clock,
				 const struct collective_kernel *kernel, int64_t *miss_ns)
{
	int64_t end_ns = bounded(kernel->end_ns + clock->offset_ns);
	int64_t drift_ns = llabs(kernel->end_ns - clock->as_of_ns) / DRIFT_DIVISOR;
	size_t next = count_before(matching, kernel->key, end_ns);
	struct collective *nearest = NULL;

	*miss_ns = INT64_MAX;
	for (size_t i = next - (next > 0); i <= next && i < matching->ends.count; i++) {
		const struct known_end *known = &matching->ends.items[i];

		if (known->key != kernel->key || llabs(known->end_ns - end_ns) >= llabs(*miss_ns))
			continue;
		*miss_ns = known->end_ns - end_ns;
		nearest = &matching->all->list.items[known->collective];
	}
	if (!nearest ||
	    llabs(*miss_ns) >
		    TOLERANCE_NS + drift_ns + MIN(kernel->duration_ns, nearest->shortest_ns) / 2)
		return NULL;
	*clock =
		(struct clock){ bounded(clock->offset_ns + MAX(MIN(*miss_ns, drift_ns), -drift_ns)),
				kernel->end_ns };
	return nearest;
}

/*
 * Steps are alike, so an offset that is wrong by whole steps nearly fits too. The cost is the
 * logarithm of each miss, which tells microseconds from the jitter of steps.
 */
static void probe(const struct matching *matching, const struct collective_kernel *kernel,
		  struct fit *fit)
{
	int64_t miss_ns, end_ns = kernel->end_ns + fit->clock.offset_ns;
	bool is_matched = follow(matching, &fit->clock, kernel, &miss_ns);
	double cost = fmin(log2(1 + fabs((double)miss_ns) / 1000), MAX_COST);
	bool is_inside =
		is_matched || (end_ns >= matching->first_ns && end_ns <= matching->last_ns);

	fit->cost += cost;
	fit->inside_cost += is_inside ? cost : 0;
	fit->inside += is_inside;
	fit->matched += is_matched;
}

struct probes {
	const struct collective_kernel *kernels[PROBES];
	size_t count;
};

/* Goes outwards from one probe, and gives up once the cost is over a limit. */
static struct fit try_offset(const struct matching *matching, const struct probes *probes,
			     size_t start, int64_t offset_ns, double limit)
{
	struct clock clock = { bounded(offset_ns), probes->kernels[start]->end_ns };
	struct fit fit = { .clock = clock };

	for (size_t i = start; i < probes->count && fit.cost <= limit; i++)
		probe(matching, probes->kernels[i], &fit);
	fit.clock = clock;
	for (size_t i = start; i-- > 0 && fit.cost <= limit;)
		probe(matching, probes->kernels[i], &fit);
	return fit;
}

/* Recordings begin at about the same time, so it tries the ends that are about as far into theirs.
 */
static void try_anchor(const struct matching *matching, const struct probes *probes, size_t index,
		       struct fit *best)
{
	const struct collective_kernel *anchor = probes->kernels[index];
	size_t middle =
		count_before(matching, anchor->key,
			     matching->first_ns + (anchor->end_ns - probes->kernels[0]->end_ns));

	for (size_t i = 0; i < matching->trials; i++) {
		size_t at = i % 2 ? middle - i / 2 - 1 : middle + i / 2;

		if (at >= matching->ends.count || matching->ends.items[at].key != anchor->key)
			continue;
		struct fit fit =
			try_offset(matching, probes, index,
				   matching->ends.items[at].end_ns - anchor->end_ns, best->cost);

		*best = fit.cost < best->cost ? fit : *best;
	}
}

/* Most ranks share a clock, so another offset has to fit better, not just as well. */
static struct clock find_clock(const struct matching *matching,
			       const struct collective_kernel *kernels, size_t count)
{
	struct probes probes = { .count = MIN(count, PROBES) };

	for (size_t i = 0; i < probes.count; i++)
		probes.kernels[i] = &kernels[i * (count - 1) / MAX(probes.count - 1, 1)];
	struct fit same = try_offset(matching, &probes, 0, 0, INFINITY), best = same;

	for (size_t i = 0; i < ANCHORS; i++)
		try_anchor(matching, &probes, (2 * i + 1) * probes.count / ANCHORS / 2, &best);
	bool is_chance = best.matched < MAX(2, probes.count / 4);
	bool is_no_better = 4 * same.matched >= probes.count &&
			    same.inside_cost / (double)same.inside <=
				    best.inside_cost / (double)best.inside + 0.5;

	return is_chance || is_no_better ? same.clock : best.clock;
}

static void join(struct collective *collective, const struct collective_kernel *kernel)
{
	int64_t duration_ns = kernel->duration_ns;

	collective->second_ns =
		MIN(collective->second_ns, MAX(duration_ns, collective->shortest_ns));
	if (duration_ns < collective->shortest_ns) {
		collective->shortest_ns = duration_ns;
		collective->last_rank = kernel->rank;
	}
	collective->longest_ns = MAX(collective->longest_ns, duration_ns);
	collective->sum_ns += (double)duration_ns;
	collective->newest_rank = kernel->rank;
	collective->size++;
}

static void add_rank(struct matching *matching, struct collective_kernel *kernels, size_t count)
{
	struct collectives *all = matching->all;
	struct clock clock = find_clock(matching, kernels, count);
	size_t known = all->list.count;

	for (struct collective_kernel *kernel = kernels; kernel < kernels + count; kernel++) {
		int64_t miss_ns;
		struct collective *collective = follow(matching, &clock, kernel, &miss_ns);

		if (!collective || collective->newest_rank == kernel->rank) {
			collective = vec_slot(&all->list, all->list.count);
			collective->end_ns = bounded(kernel->end_ns + clock.offset_ns);
			collective->shortest_ns = collective->second_ns = INT64_MAX;
		}
		join(collective, kernel);
		kernel->collective = collective - all->list.items;
	}
	for (struct collective_kernel *kernel = kernels; kernel < kernels + count; kernel++) {
		int64_t end_ns = all->list.items[kernel->collective].end_ns;

		if (kernel->collective < known)
			continue;
		vec_push(&matching->ends,
			 (struct known_end){ kernel->key, kernel->collective, end_ns });
		matching->first_ns = MIN(matching->first_ns, end_ns);
		matching->last_ns = MAX(matching->last_ns, end_ns);
	}
	if (all->list.count > known)
		vec_sort(&matching->ends, by_key_and_time);
}

/* The number of kernels from this one on that are of its rank. */
static size_t count_of_rank(const struct collectives *all, size_t first)
{
	size_t end = first;

	while (end < all->kernels.count &&
	       all->kernels.items[end].rank == all->kernels.items[first].rank)
		end++;
	return end - first;
}

/* Before and after that, the rank that came last may be one that was not being recorded. */
static void mark_common_time(struct collectives *all)
{
	int64_t from_ns = INT64_MIN, to_ns = INT64_MAX;

	for (size_t first = 0, count; (count = count_of_rank(all, first)); first += count) {
		int64_t first_ns = INT64_MAX, last_ns = INT64_MIN;
		bool is_matched = false;

		for (size_t i = first; i < first + count; i++) {
			const struct collective *of =
				&all->list.items[all->kernels.items[i].collective];

			is_matched |= of->size > 1;
			first_ns = MIN(first_ns, of->end_ns);
			last_ns = MAX(last_ns, of->end_ns);
		}
		from_ns = is_matched ? MAX(from_ns, first_ns) : from_ns;
		to_ns = is_matched ? MIN(to_ns, last_ns) : to_ns;
	}
	vec_for_each(collective, &all->list)
		collective->is_in_common =
			collective->end_ns >= from_ns && collective->end_ns <= to_ns;
}

void collectives_match(struct collectives *all)
{
	struct matching matching = { all, .first_ns = COLLECTIVE_MAX_NS,
				     .last_ns = -COLLECTIVE_MAX_NS };
	size_t ranks = 1;

	vec_sort(&all->kernels, by_rank_and_time);
	for (size_t i = 1; i < all->kernels.count; i++)
		ranks += all->kernels.items[i].rank != all->kernels.items[i - 1].rank;
	matching.trials = MAX(MIN(MAX_TRIALS_IN_ALL / ANCHORS / ranks, MAX_TRIALS), MIN_TRIALS);
	for (size_t first = 0, count; (count = count_of_rank(all, first)); first += count)
		add_rank(&matching, &all->kernels.items[first], count);
	mark_common_time(all);
	vec_free(&matching.ends);
}
