/* timers MODE SECONDS PERIOD_NS: work that goes by the wall clock. It prints its CPU time. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "modes.h"
#include "work.h"

static double now(void)
{
	return clock_seconds(CLOCK_MONOTONIC);
}

FRAME void major_part(double until)
{
	while (now() < until)
		mix(50);
}

FRAME void minor_part(double until)
{
	while (now() < until)
		mix(51);
}

static void each_period(void (*step)(double start, double period))
{
	double start = now(), period = strtod(arguments[1], NULL) / 1e9;

	for (long i = 0; (double)i * period < strtod(arguments[0], NULL); i++)
		step(start + (double)i * period, period);
	printf("%f\n", clock_seconds(CLOCK_PROCESS_CPUTIME_ID));
}

static void split_step(double start, double period)
{
	major_part(start + 0.7 * period);
	minor_part(start + period);
}

/* Never sleeps, and spends 70% of each period in one part. */
FRAME void split(void)
{
	each_period(split_step);
}

static void job_step(double start, double period)
{
	struct timespec wake = { (time_t)start, (long)((start - (double)(time_t)start) * 1e9) };

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
	major_part(now() + 0.05 * period);
}

/* Wakes once in each period, and works for 5% of it. */
FRAME void job(void)
{
	each_period(job_step);
}

static void *short_thread(void *unused)
{
	work_for(0);
	return unused;
}

static void thread_step(double start, double period)
{
	pthread_t thread;

	(void)start, (void)period;
	if (pthread_create(&thread, NULL, short_thread, NULL) == 0)
		pthread_join(thread, NULL);
}

/* Starts SECONDS / PERIOD threads, one after another, that each work for a fraction of 1 ms. */
FRAME void short_threads(void)
{
	each_period(thread_step);
}
