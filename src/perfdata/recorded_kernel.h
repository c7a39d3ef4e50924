/* The symbols of the kernel that another tool's recording was made under. */
#pragma once

#include <pthread.h>

#include "perfdata/facts.h"
#include "profile/profile.h"
#include "symbol/kallsyms.h"

/* All zeros is ready. */
struct recorded_kernel {
	pthread_t fetcher;
	bool is_fetching;
};

/* The running kernel takes as long to list its symbols as thousands of stacks take to unwind. */
void recorded_kernel_prefetch(struct recorded_kernel *kernel, const struct perf_facts *facts);
void recorded_kernel_deinit(struct recorded_kernel *kernel);

/*
 * Fills `table`, with the addresses of that boot, from the recording, the running kernel or a
 * cache. `cache` may be NULL.
 */
void recorded_kernel_symbols(struct recorded_kernel *kernel, struct perf_facts *facts,
			     const char *cache, struct kallsyms *table);

/* Gives the kernel's mappings the recording's build ids, in place of the running kernel's. */
void recorded_kernel_set_build_ids(const struct perf_facts *facts, struct profile *profile);
