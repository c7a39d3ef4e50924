/* Spaces out a recurring job, so that it takes a small share of a CPU however slow it is. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/* A job rests this many times the CPU time that it took. */
#define PACE_REST_PER_WORK 200

/* All zeros is a job that is due. */
struct pace {
	uint64_t next_ns, began_cpu_ns;
};

static inline uint64_t pace_cpu_ns(void)
{
	return clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* If it returns true, do the job and call pace_end(). */
static inline bool pace_begin(struct pace *pace, uint64_t now_ns)
{
	if (now_ns < pace->next_ns)
		return false;
	pace->began_cpu_ns = pace_cpu_ns();
	return true;
}

static inline void pace_end(struct pace *pace, uint64_t now_ns, uint64_t min_interval_ns)
{
	uint64_t rest_ns = PACE_REST_PER_WORK * (pace_cpu_ns() - pace->began_cpu_ns);

	pace->next_ns = now_ns + (rest_ns > min_interval_ns ? rest_ns : min_interval_ns);
}
