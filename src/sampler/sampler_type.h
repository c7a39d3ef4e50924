/* For the files that make up the samplers. */
#pragma once

#include <pthread.h>

#include "sampler/jitter.h"
#include "sampler/sampler.h"
#include "sampler/sideband.h"

/*
 * sampler.c calls these for the functions of the same names. It holds the lock, except for init(),
 * deinit() and the last three.
 */
struct sampler_type {
	size_t size; /* of its own struct, which starts with a struct sampler */

	/* Opens the side band too. It fails with -EPERM or -ENOPKG where this type cannot run. */
	int (*init)(struct sampler *sampler, struct error *err);
	void (*deinit)(struct sampler *sampler);

	/* The trigger is in `triggers` by then. A failure is followed by remove_trigger(). */
	int (*add_trigger)(struct sampler *sampler, uint32_t index, struct error *err);
	void (*remove_trigger)(struct sampler *sampler, uint32_t index);

	/* For a CPU that is new, or has been off line: the kernel does not revive its events. */
	int (*renew_cpu)(struct sampler *sampler, uint32_t cpu, struct error *err);
	int (*renew_cgroup)(struct sampler *sampler, struct error *err);
	uint64_t (*enable)(struct sampler *sampler, bool enabled);
	/* Restarts a trigger's clocks that go by wall time. Returns whether there are any. */
	bool (*set_period)(struct sampler *sampler, uint32_t index, uint64_t period_ns);
	void (*drain)(struct sampler *sampler, struct event_queue *queue, bool takes_samples);

	/* Those of one trigger. Those of none go with the first. */
	void (*add_losses)(struct sampler *sampler, uint32_t index, struct sampler_losses *sum);

	/* These may be NULL. */
	bool (*attend)(struct sampler *sampler);
	struct table_memory (*table_memory)(struct sampler *sampler);
	int (*gather_hints)(struct sampler *sampler, bool kernel_threads, struct error *err);
	void (*take_open_waits)(struct sampler *sampler, uint64_t until_ns,
				const struct open_wait_handler *handler);
};

struct sampler {
	const struct sampler_type *type;
	const struct sampler_options *options;
	int epoll_fd;
	pthread_mutex_t lock;

	struct sampler_facts facts;
	text_list notices;
	struct own_hooks hooks;
	struct walker_link walkers; /* zeros unless it has any such thing */

	struct sideband *sideband;
	vec_u32 targets; /* see sampler_targets() */
	vec_u32 cpus;	 /* that are sampled */
	struct trigger triggers[MAX_STREAMS];
	bool is_enabled;

	struct jitter jitters[MAX_STREAMS]; /* zeros unless the trigger has one, and is enabled */
	uint64_t next_poll_ns;		    /* when its attend() wants to be called again; or 0 */
	int timer;
	uint64_t timer_ns; /* that it is set to */
};

/*
 * Adds to its targets the descendants that they have by now. A type calls it again once it follows
 * forks, so that no child falls in between. Returns whether it found any.
 */
bool sampler_find_descendants(struct sampler *sampler);

/* Under a flood of forks, the search would never come to an end. */
#define MAX_ATTACH_ROUNDS 4

extern const struct sampler_type bpf_sampler_type, perf_sampler_type;
