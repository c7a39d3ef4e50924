/* Loads and runs the BPF program. Nothing of it outlives our process. */
#pragma once

#include "source/tables.h"
#include "source/triggers.h"

struct sampler_options {
	enum selection selection;
	vec_u32 targets; /* pids or tids, by the selection */
	bool targets_await_exec;
	int cgroup_fd;

	const struct counter *counters[MAX_EVENTS]; /* off_cpu_counter can only be the last */
	size_t counter_count; /* 0 if they come later, through bpf_sampler_triggers() */
	vec_u32 cpus;	      /* to sample on; if it is empty, all that are or come on line */
	uint32_t hz, max_depth;
	uint64_t ring_size; /* a power of two; 0 sizes it from the rate */
	/*
	 * The kernel allocates the tables at once, but some count a page as ours only when it is
	 * touched. Over hours that looks like a leak.
	 */
	bool counts_tables_at_once;
	bool no_python;
};

static inline bool sampler_samples_waits(const struct sampler_options *options)
{
	return options->counter_count &&
	       options->counters[options->counter_count - 1] == &off_cpu_counter;
}

/* Why samples were dropped. */
enum loss {
	LOSS_RING_FULL,
	LOSS_WAIT_MISSED,
	LOSS_COUNT,
};

struct sampler_losses {
	uint64_t samples[LOSS_COUNT];
	uint64_t unfollowed_tasks; /* whose samples nobody can count */
	uint64_t skipped_waits;	   /* no loss: those that were kept stand for them */
};

struct bpf_sampler;

/* Fails, with the remedy, where we lack the privileges or the kernel lacks the features. */
int bpf_sampler_check(struct error *err);

/* From here on new tasks are followed. Adds to `epoll_fd` what wakes it when there is work. */
int bpf_sampler_open(const struct sampler_options *options, int epoll_fd, struct bpf_sampler **out,
		     struct error *err);
void bpf_sampler_free(struct bpf_sampler *sampler);

struct triggers *bpf_sampler_triggers(struct bpf_sampler *sampler);

/* In place of the one that it was opened with. Not for a sampler of waits. */
int bpf_sampler_select_cgroup(struct bpf_sampler *sampler, int fd, struct error *err);

/* Returns the time of the change. */
uint64_t bpf_sampler_enable(struct bpf_sampler *sampler, bool enabled);

/*
 * From here on samples carry clues to their devices. With `kernel_threads`, all of those are
 * sampled too, as bystanders.
 */
int bpf_sampler_gather_clues(struct bpf_sampler *sampler, bool kernel_threads, struct error *err);

/* Once it is disabled: a sample for each thread that is still blocked. */
void bpf_sampler_take_open_waits(struct bpf_sampler *sampler, event_handler *handler,
				 void *context);

/* Queues at least all the samples that were taken before the call. */
void bpf_sampler_drain(struct bpf_sampler *sampler, struct event_queue *queue);

struct table_memory bpf_sampler_table_memory(struct bpf_sampler *sampler);
struct sampler_losses bpf_sampler_losses(const struct bpf_sampler *sampler);

/* Of the samples of one trigger, and of all that had its index before. */
uint64_t bpf_sampler_lost_of(const struct bpf_sampler *sampler, uint32_t trigger);
