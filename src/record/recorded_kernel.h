/* The symbols of the kernel that another tool's recording was made under. */
#pragma once

#include "profile/profile.h"
#include "source/perf_facts.h"

/*
 * Text as in /proc/kallsyms, with the addresses of that boot; or NULL. It is from the recording, a
 * cache, or the running kernel. `cache` may be NULL. The caller frees it.
 */
char *recorded_kernel_symbols(struct perf_facts *facts, const char *cache);

/* Gives the kernel's mappings the recording's build ids, in place of the running kernel's. */
void recorded_kernel_set_build_ids(struct perf_facts *facts, struct profile *profile);
