#include <unistd.h>

#include "shim/cuda/cuda.h"

/* CUPTI maps the device's times onto its clock only roughly, but never as badly as this. */
#define SLACK_NS (1000 * MILLISECOND)

/* CLOCK_MONOTONIC less CUPTI's clock lies between the two bounds. */
struct reading {
	int64_t time_ns, least_ns, most_ns;
	bool is_wall_clock;
};

static struct reading last;
static int64_t offset_ns, started_ns, stepped_ns;

/* The best of three, since the thread may be preempted. */
static bool read_clocks(struct reading *best)
{
	for (int i = 0; i < 3; i++) {
		uint64_t stamp;
		int64_t wall_ns = read_clock(CLOCK_REALTIME),
			before_ns = read_clock(CLOCK_MONOTONIC);

		if (cupti.GetTimestamp(&stamp) || stamp > INT64_MAX)
			return false;
		int64_t after_ns = read_clock(CLOCK_MONOTONIC), time = stamp;

		if (i == 0 || after_ns - before_ns < best->most_ns - best->least_ns)
			*best = (struct reading){ after_ns, before_ns - time, after_ns - time,
						  wall_ns <= time &&
							  time <= read_clock(CLOCK_REALTIME) };
	}
	return true;
}

bool clock_start(void)
{
	if (!read_clocks(&last))
		return false;
	offset_ns = last.least_ns;
	started_ns = last.time_ns;
	stepped_ns = 0;
	if (last.is_wall_clock)
		return true;
	/* It may be CLOCK_MONOTONIC_RAW, as under WSL, or the cycles that torch.profiler counts. */
	usleep(2000);
	return clock_check();
}

bool clock_check(void)
{
	struct reading now;

	if (!read_clocks(&now))
		return false;
	int64_t drift_ns = 20000 + (now.time_ns - last.time_ns) / 1000;

	if (now.least_ns - drift_ns > last.most_ns || now.most_ns + drift_ns < last.least_ns) {
		if (!now.is_wall_clock)
			return false;
		stepped_ns = now.time_ns; /* someone has set the time */
	}
	offset_ns = clamp(offset_ns, now.least_ns, now.most_ns);
	last = now;
	return true;
}

bool clock_convert(uint64_t start, uint64_t end, const struct launch *launch,
		   struct operation *operation)
{
	if (!start || end < start || end > INT64_MAX ||
	    __builtin_add_overflow((int64_t)end, offset_ns, &operation->end_ns))
		return false;
	operation->start_ns = (int64_t)start + offset_ns;

	/* What was launched before a step of the clock may have been timed on either side of it. */
	if ((launch ? launch->time_ns : operation->start_ns) < stepped_ns)
		return false;
	return operation->start_ns > 0 &&
	       operation->start_ns > (launch ? launch->time_ns : started_ns) - SLACK_NS &&
	       operation->end_ns < last.time_ns + SLACK_NS;
}
