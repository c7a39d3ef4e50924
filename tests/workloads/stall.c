/* Two threads serve steadily, but for a moment in which one of them does something else. */
#include <pthread.h>
#include <unistd.h>

#include "work.h"

FRAME static void serve_request(void)
{
	work_for(0.002);
}

FRAME static void rebuild_index(void)
{
	work_for(0.2);
}

FRAME static void write_log(void)
{
	work_for(0.001);
}

static void repeat_for(double seconds, void (*step)(void))
{
	for (double until = clock_seconds(CLOCK_MONOTONIC) + seconds;
	     clock_seconds(CLOCK_MONOTONIC) < until; usleep(4000))
		step();
}

FRAME static void *run_logger(void *unused)
{
	pthread_setname_np(pthread_self(), "logger");
	repeat_for(2, write_log);
	return unused;
}

int main(void)
{
	pthread_t logger;

	pthread_create(&logger, NULL, run_logger, NULL);
	repeat_for(1, serve_request);
	rebuild_index();
	repeat_for(0.8, serve_request);
	return pthread_join(logger, NULL);
}
