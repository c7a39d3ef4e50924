#include "analysis/gpu/rank_threads.h"

#include <math.h>
#include <sys/param.h>

#include "analysis/name_patterns.h"
#include "base/file.h"
#include "profile/libtype.h"
#include "profile/measure.h"

/* The share of some rank's time from which known calls explain the waiting. */
#define MIN_COMMUNICATION 0.01
#define MIN_SPINNING 0.2 /* without off-CPU samples, where a little is only the work of sending */

/* A thread that is blocked less often, and mostly, only waits for the job's end. */
#define MIN_ACTIVE_WAITS 5

enum trait {
	COMMUNICATES = 1, /* it waits for other ranks, whether it blocks or spins */
	IS_LOCAL = 2,	/* whatever else it looks like: OpenMP's barriers, or setting up the job */
	SLEEPS = 4,	/* blocked for a reason of its own: a timer, the disk or a child */
	YIELDS = 8,	/* it spins */
	IN_DRIVER = 16, /* of a GPU, so that it waits for its own device */
	SYNCHRONIZES = 32, /* with that device, which may be waiting in a collective */
	IN_NCCL = 64,
	IS_KNOWN = 128,
};

#define COMMUNICATION_NAMES                                                                        \
	"c10d::* gloo::* horovod::* MPI_* PMPI_* nccl[A-Z]* [Aa]ll[Rr]educe* [Aa]ll[Gg]ather* "    \
	"all_reduce* all_gather* *.all_reduce *.all_gather *barrier *barrier_wait* barrier_* "     \
	"Barrier.wait spin_wait*"
#define DRIVER_OBJECTS "libcuda* libamdhip* libhsa* libOpenCL* libpocl* libnvidia* libigdrcl*"
#define LOCAL_NAMES "*init_process_group *destroy_process_group c10d::*Store::* *MPI_Init*"
#define SLEEP_NAMES "*nanosleep* sleep usleep time_sleep pysleep wait4 waitid waitpid pause"
#define KERNEL_SLEEP_NAMES "io_schedule* *page_fault do_signal_stop"

struct rank_thread {
	uint32_t rank, host;
	int64_t pid, tid;
	double cpu_ns, total_ns;
	double communication_ns, blocked_ns; /* the second is outside of known calls */
	double waits;			     /* in that */
	bool has_own_code;		     /* where it communicates */
};

void rank_threads_deinit(struct rank_threads *threads)
{
	vec_free(&threads->list);
	vec_free(&threads->by_labels);
	vec_free(&threads->leaders);
	vec_free(&threads->traits);
}

static uint32_t traits_of_location(const struct profile *profile, const struct location *location)
{
	const char *object = path_base(location_mapping_name(profile, location));
	uint32_t traits = IS_KNOWN;

	traits |= name_matches(object, "lib*omp[.5-]*") ? IS_LOCAL : 0;
	traits |= name_matches(object, DRIVER_OBJECTS) ? IN_DRIVER : 0;
	traits |= name_matches(object, "lib[nr]ccl*") ? IN_NCCL : 0;
	for (size_t i = 0; i < location->line_count; i++) {
		const struct function *function =
			profile_function(profile, profile_line(profile, location, i)->function);
		const char *name = profile_text(profile, function->name);

		traits |= name_matches(system_call_name(name), SLEEP_NAMES) ? SLEEPS : 0;
		traits |= name_matches(name, "*sched_yield") ? YIELDS : 0;
		if (location->kind == FRAME_KERNEL) {
			traits |= name_matches(name, KERNEL_SLEEP_NAMES) ? SLEEPS : 0;
			continue;
		}
		if (name_matches(name, COMMUNICATION_NAMES) ||
		    name_matches(profile_text(profile, function->file), "*/distributed_c10d.py"))
			traits |= COMMUNICATES;
		traits |= name_matches(name, LOCAL_NAMES) ? IS_LOCAL : 0;
		traits |= name_matches(name, "cu*Synchronize* hip*Synchronize") ? SYNCHRONIZES : 0;
		traits |= name_matches(name, "c10d::ProcessGroupNCCL*") ? IN_NCCL : 0;
	}
	return traits;
}

static void find_traits(struct rank_threads *threads)
{
	const struct profile *profile = threads->table->profile;
	AUTO_FREE uint32_t *of_location = xcalloc(profile->locations.count + 1, sizeof(uint32_t));

	vec_push(&threads->traits, 0);
	vec_for_each(node, &profile->stacks) {
		uint32_t *traits = &of_location[node->location];

		*traits = *traits
				  ?: traits_of_location(profile,
							profile_location(profile, node->location));
		vec_push(&threads->traits, threads->traits.items[node->caller] | *traits);
		/* With operations, but none of them a collective, a GPU has waited for no rank. */
		threads->has_unseen_collectives |=
			*traits & IN_NCCL && !threads->table->gpus.list.count;
	}
}

/* A sample's time, by what it tells. */
struct split {
	int64_t cpu_ns, total_ns, communication_ns, blocked_ns;
};

static struct split split_sample(const struct rank_threads *threads, const struct sample *sample)
{
	const struct profile *profile = threads->table->profile;
	uint32_t traits = threads->traits.items[sample->stack];
	int64_t off_cpu_ns = sample_value(profile, sample, threads->off_cpu_index);
	struct split split = { .cpu_ns = sample_value(profile, sample, threads->cpu_index) };

	split.total_ns = value_sum(split.cpu_ns, off_cpu_ns);
	if (traits & IS_LOCAL)
		return split;
	if (traits & COMMUNICATES || (traits & SYNCHRONIZES && threads->has_unseen_collectives))
		split.communication_ns = split.total_ns;
	else if (!(traits & (SLEEPS | IN_DRIVER | SYNCHRONIZES)))
		split.blocked_ns = traits & YIELDS ? split.total_ns : off_cpu_ns;
	return split;
}

static void take_sample(struct rank_threads *threads, const struct sample *sample,
			struct rank_thread *thread)
{
	struct split split = split_sample(threads, sample);

	thread->cpu_ns += (double)split.cpu_ns;
	thread->total_ns += (double)split.total_ns;
	thread->communication_ns += (double)split.communication_ns;
	thread->blocked_ns += (double)split.blocked_ns;
	if (split.blocked_ns)
		thread->waits +=
			(double)sample_value(threads->table->profile, sample, threads->waits_index);
	if (split.communication_ns && !thread->has_own_code)
		thread->has_own_code = own_code_find(&threads->table->code, sample->stack).is_own;
}

static bool is_main(const struct rank_thread *thread)
{
	return thread->pid == thread->tid;
}

/* gloo's own threads are in its code all the time, but not in a call of the job's. */
static bool communicates(const struct rank_thread *thread)
{
	return thread->communication_ns > 0 && (is_main(thread) || thread->has_own_code);
}

static bool is_active(const struct rank_thread *thread)
{
	return thread->waits >= MIN_ACTIVE_WAITS || 3 * thread->cpu_ns > thread->total_ns;
}

/* Above 0 if `a` is more likely to drive the rank. A parent mostly has the lower pid. */
static int compare_leaders(const struct rank_thread *a, const struct rank_thread *b)
{
	int order = ORDER(communicates(a), communicates(b));

	if (!order && !communicates(a))
		order = ORDER(is_active(a), is_active(b));
	order = order ?: ORDER(is_main(a), is_main(b));
	return order ?: ORDER(b->pid, a->pid) ?: ORDER(a->cpu_ns, b->cpu_ns);
}

static struct rank_thread *thread_at(const struct rank_threads *threads, uint32_t number)
{
	return &threads->list.items[number - 1];
}

static void choose_leaders(struct rank_threads *threads)
{
	AUTO_FREE double *longest_ns = xcalloc(threads->table->ranks.count, sizeof(double));

	vec_extend_to(&threads->leaders, threads->table->ranks.count);
	vec_for_each(thread, &threads->list)
		longest_ns[thread->rank] = fmax(longest_ns[thread->rank], thread->total_ns);
	vec_for_each(thread, &threads->list) {
		uint32_t *leader = vec_slot(&threads->leaders, thread->rank);

		/* Such as a script that starts the job. */
		if (!communicates(thread) && thread->total_ns <= longest_ns[thread->rank] / 20)
			continue;
		if (!*leader || compare_leaders(thread, thread_at(threads, *leader)) > 0)
			*leader = thread - threads->list.items + 1;
	}
}

void rank_threads_read(struct rank_threads *threads, struct rank_table *table)
{
	const struct profile *profile = table->profile;
	AUTO_FREE struct task *tasks = profile_tasks(profile);
	SCOPED(pool_deinit) struct pool identities = { 0 };

	*threads = (struct rank_threads){
		table,
		.cpu_index = profile_find_time(profile, KIND_CPU),
		.off_cpu_index = profile_find_time(profile, KIND_OFF_CPU),
		.waits_index = profile_find_type(profile, sample_kinds[KIND_OFF_CPU].count_type),
	};
	find_traits(threads);
	vec_for_each(sample, &profile->samples) {
		const struct rank *rank = ranks_find(table, sample->labels);
		const struct task *task = &tasks[sample->labels];
		uint32_t *number = vec_slot(&threads->by_labels, sample->labels);

		if (!rank)
			continue;
		struct rank_thread who = { rank - table->ranks.items, task->host, task->pid,
					   .tid = task->tid };

		*number = *number
				  ?: pool_intern(&identities, &who,
						 offsetof(struct rank_thread, cpu_ns));
		if (*number > threads->list.count)
			vec_push(&threads->list, who);
		take_sample(threads, sample, thread_at(threads, *number));
	}
	choose_leaders(threads);
}

void rank_threads_compare(const struct rank_threads *threads)
{
	struct rank_table *table = threads->table;
	bool has_waits = threads->off_cpu_index >= 0;
	double most = 0, longest_ns = (double)table->profile->duration_ns;
	size_t count = 0;

	vec_for_each(leader, &threads->leaders) {
		const struct rank_thread *thread = *leader ? thread_at(threads, *leader) : NULL;

		count += thread != NULL;
		if (thread && communicates(thread))
			most = fmax(most, thread->communication_ns / thread->total_ns);
		longest_ns = fmax(longest_ns, thread ? thread->total_ns : 0);
	}
	if (count < 2)
		return;
	table->method = has_waits ? RANKS_BY_BLOCKED_TIME : RANKS_BY_CPU_TIME;
	if (most >= (has_waits ? MIN_COMMUNICATION : MIN_SPINNING))
		table->method = RANKS_BY_COMMUNICATION;
	vec_for_each(leader, &threads->leaders) {
		if (!*leader)
			continue;
		const struct rank_thread *thread = thread_at(threads, *leader);
		struct rank *rank = &table->ranks.items[thread->rank];
		double wait_ns = thread->communication_ns, span_ns = thread->total_ns;

		if (table->method == RANKS_BY_BLOCKED_TIME)
			wait_ns += thread->blocked_ns;
		if (table->method == RANKS_BY_CPU_TIME) {
			wait_ns += longest_ns - span_ns;
			span_ns = longest_ns;
		}
		rank->is_compared = true;
		rank->wait_ns = round_value(wait_ns);
		rank->span_ns = round_value(span_ns);
	}
}

int64_t rank_threads_own_time(const struct rank_threads *threads, const struct sample *sample)
{
	uint32_t number = threads->by_labels.items[sample->labels];
	struct split split = split_sample(threads, sample);

	if (!number || threads->leaders.items[thread_at(threads, number)->rank] != number ||
	    split.communication_ns)
		return 0;
	return threads->table->method == RANKS_BY_BLOCKED_TIME
		       ? value_difference(split.total_ns, split.blocked_ns)
		       : split.total_ns;
}
