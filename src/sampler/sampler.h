/* What takes live samples: BPF, or else perf. Nothing of either outlives our process. */
#pragma once

#include "base/text.h"
#include "event/queue.h"
#include "runtime/runtime.h"
#include "sampler/counter.h"
#include "unwind/sections.h"
#include "unwind/tables.h"

enum sampler_kind {
	SAMPLER_AUTO,
	SAMPLER_BPF,
	SAMPLER_PERF,
};

#define SAMPLER_KIND_COUNT (SAMPLER_PERF + 1)

const char *sampler_kind_name(enum sampler_kind kind);

/* A perf record has at most 64 kB, with its kernel frames. */
#define MAX_STACK_COPY (60u << 10)

struct sampler_options {
	enum sampler_kind kind;
	enum selection selection;
	vec_u32 targets; /* pids or tids, by the selection */
	bool targets_await_exec;
	bool no_children; /* else the targets' descendants are sampled too */
	int cgroup_fd;

	const struct counter *counters[MAX_STREAMS]; /* the streams' */
	size_t counter_count; /* 0 if they come later, through sampler_add_trigger() */
	vec_u32 cpus;	      /* to sample on; if it is empty, all that are or come on line */
	uint32_t hz, max_depth;
	uint64_t ring_size;  /* a power of two; 0 sizes it from the rate */
	uint32_t stack_size; /* of perf's copies; 0 sizes them from the ring */
	/*
	 * The kernel allocates the tables at once, but some count a page as ours only when it is
	 * touched. Over hours that looks like a leak.
	 */
	bool counts_tables_at_once;
	bool samples_off_cpu;	    /* as OFF_CPU_STREAM, which no trigger may then take */
	uint32_t runtimes_left_out; /* by RUNTIME_BIT() */
};

static inline bool sampler_follows_tasks(const struct sampler_options *options)
{
	return options->selection == SELECT_PROCESSES || options->selection == SELECT_THREADS;
}

/* Why samples were dropped. */
enum loss {
	LOSS_RING_FULL,
	LOSS_WAIT_MISSED,
	LOSS_THROTTLED,
	LOSS_BPF_BUSY,
	LOSS_COUNT,
};

struct sampler_losses {
	uint64_t samples[LOSS_COUNT];
	uint64_t unfollowed_tasks; /* whose samples nobody can count */
	uint64_t used_cpu_ns; /* by the targets, where the sampler may miss much of that; else 0 */
	uint64_t skipped_waits; /* no loss: those that were kept stand for them */
};

/* What fires samples, on each sampled CPU. They carry its index. */
struct trigger {
	const struct counter *counter; /* NULL if this one is not in use */
	uint32_t hz;
};

/* What the reader of a profile needs to know of its sampler. */
struct sampler_facts {
	enum sampler_kind kind; /* SAMPLER_AUTO if it was none of ours */
	bool omits_kernel;	/* no sample is taken in kernel mode */
	bool is_per_thread;	/* so each new task starts on a whole period */
	bool estimates_events; /* by perf's own periods, which a short task has no time to adjust */
	bool counts_others_losses, may_lack_losses;
};

/* What a sampler has put into the kernel. */
struct own_hooks {
	VEC(struct code_range) programs; /* empty where the kernel hides its addresses */
	bool has_one_in_scheduler;
};

struct sampler;

/*
 * From here on new tasks are followed. Adds to `epoll_fd` what wakes it when there is work.
 * `options` must outlive it. Only sampler_attend() and sampler_drain() are for other threads too.
 */
int sampler_open(const struct sampler_options *options, int epoll_fd, struct sampler **out,
		 struct error *err);
void sampler_free(struct sampler *sampler);
DEFINE_AUTO(sampler_free, struct sampler *)

struct sampler_facts sampler_facts(const struct sampler *sampler);

/* The ids that it selected at its start: the targets, and the descendants that they had by then. */
const vec_u32 *sampler_targets(const struct sampler *sampler);

const struct own_hooks *sampler_hooks(const struct sampler *sampler);

/* Sentences for the user: why this sampler was chosen, and what it misses. */
const text_list *sampler_notices(const struct sampler *sampler);

/* A failure leaves nothing of it behind. */
int sampler_add_trigger(struct sampler *sampler, uint32_t index, struct trigger trigger,
			struct error *err);
void sampler_remove_trigger(struct sampler *sampler, uint32_t index);
struct trigger sampler_trigger(const struct sampler *sampler, uint32_t index);

/* After the `cgroup_fd` of its options has changed. */
int sampler_renew_cgroup(struct sampler *sampler, struct error *err);

/* Takes up the CPUs that have come on line. What ran there unseen is an EVENT_GAP. */
void sampler_follow_cpus(struct sampler *sampler);

/* Returns the time of the change. */
uint64_t sampler_enable(struct sampler *sampler, bool enabled);

/* Call it at each wake. Returns whether a drain is urgent, even if no ring has asked for one. */
bool sampler_attend(struct sampler *sampler);

/*
 * Queues at least all the events from before the call. Without `takes_samples` it leaves those
 * where they are, or counts them as lost.
 */
void sampler_drain(struct sampler *sampler, struct event_queue *queue, bool takes_samples);

struct sampler_losses sampler_losses(struct sampler *sampler);

/* Of the samples of one trigger, and of all that had its index before. */
struct sampler_losses sampler_losses_of(struct sampler *sampler, uint32_t index);

/* The tables from which it unwinds in the kernel, or NULL if it does not. The caller frees them. */
struct tables *sampler_new_tables(struct sampler *sampler);

/* NULL unless it walks stacks in the kernel. */
const struct walker_link *sampler_walkers(const struct sampler *sampler);

/*
 * From here on samples carry hints to their devices. With `kernel_threads`, all of those are
 * sampled too, as bystanders.
 */
int sampler_gather_hints(struct sampler *sampler, bool kernel_threads, struct error *err);

struct open_wait_handler {
	/* May add sections, while the thread is still blocked. */
	void (*walk)(void *context, struct event *sample, uint64_t thread_pointer);
	event_handler *take;
	void *context;
};

/*
 * With `samples_off_cpu`: a sample for each thread that has been blocked since before a time, with
 * the part of its wait up to then. A later sample has the rest.
 */
void sampler_take_open_waits(struct sampler *sampler, uint64_t until_ns,
			     const struct open_wait_handler *handler);
