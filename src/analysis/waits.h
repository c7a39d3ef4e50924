/* Where threads block. Every such stack ends in the scheduler, so its leaf would tell nothing. */
#pragma once

#include "profile/profile.h"

/* The names are strings of the profile, or 0. */
struct wait_site {
	uint32_t caller;    /* the innermost user function outside the C library */
	uint32_t in_kernel; /* the system call, else the innermost outside the scheduler */
	int64_t weight;
};

typedef VEC(struct wait_site) wait_sites;

/* "futex" for __x64_sys_futex. Any other function's name is returned as it is. */
const char *wait_site_call(const char *function);

/* Fills an empty list, heaviest first. `value` indexes the sample types. Returns the sum. */
int64_t waits_by_site(const struct profile *profile, size_t value, wait_sites *sites);
