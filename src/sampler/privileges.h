/* What this process may do. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

bool has_capability(unsigned capability);

/* The sysctl kernel.perf_event_paranoid. */
long perf_paranoia(void);

/* Each includes those before it. */
enum perf_access {
	PERF_ACCESS_USER_MODE, /* of our user's processes */
	PERF_ACCESS_KERNEL_MODE,
	PERF_ACCESS_ALL_TASKS,
};

/* Tries it. Fails with -EPERM, whatever the cause, and gives the remedy. */
int perf_access_check(enum perf_access access, struct error *err);
