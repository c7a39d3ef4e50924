/* Shared by the workloads: ways to use a known amount of CPU time in a known place. */
#pragma once

#include <stdint.h>
#include <time.h>

/* A function that keeps its own frame and its own address. */
#define FRAME __attribute__((noinline, used))
#define INLINED static inline __attribute__((always_inline))

static volatile uint64_t scratch;

INLINED double clock_seconds(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

INLINED void mix(long rounds)
{
	while (rounds--)
		scratch = scratch * 31 + 7; /* the hot line */
}

INLINED void work_for(double seconds)
{
	double until = clock_seconds(CLOCK_THREAD_CPUTIME_ID) + seconds;

	do
		mix(100000); /* the call of mix */
	while (clock_seconds(CLOCK_THREAD_CPUTIME_ID) < until);
}
