#include "sampler/jitter.h"

#include <math.h>
#include <sys/param.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/memory.h"

/* A stretch lasts about the longest of these. Each restart interrupts every CPU. */
#define STRETCH_PERIODS 64
#define STRETCH_NS (100 * NS_PER_MS)
#define STRETCH_NS_PER_CPU (2 * NS_PER_MS)

/* If we were stopped, the count can be further off. Making up for that would skew later times. */
#define MAX_TICKS_OFF 3

#define MAX_DRAWS 256

static double random_between(double least, double most)
{
	uint32_t bits = 0;

	getrandom(&bits, sizeof(bits), GRND_NONBLOCK);
	return least + (most - least) * bits / UINT32_MAX;
}

void jitter_advance(struct jitter *jitter, uint64_t now_ns, size_t cpu_count)
{
	double nominal_ns = (double)jitter->nominal_ns;

	/* The restart drops the period that was under way. */
	if (jitter->period_ns) {
		uint64_t length_ns = now_ns - jitter->began_ns,
			 ticks = length_ns / jitter->period_ns;
		double behind =
			jitter->ticks_behind + (double)length_ns / nominal_ns - (double)ticks;

		jitter->ticks_behind = MAX(MIN(behind, MAX_TICKS_OFF), -MAX_TICKS_OFF);
	}
	uint64_t usual_ns = MAX(STRETCH_PERIODS * jitter->nominal_ns,
				MAX(STRETCH_NS, cpu_count * STRETCH_NS_PER_CPU));
	double length_ns = (double)usual_ns * random_between(0.75, 1.25);
	double gain = jitter->ticks_behind > -0.5 ? 1 : -1;

	jitter->period_ns = (uint64_t)(length_ns / (length_ns / nominal_ns + gain));
	jitter->began_ns = now_ns;
	jitter->ends_ns = now_ns + (uint64_t)length_ns;
}

/* Whether a clock would take over 100 ticks, or turns of the timer, to pass through its phases. */
static bool beats(double period_ns, double timer_ns)
{
	return fabs(remainder(fmax(period_ns, timer_ns) / fmin(period_ns, timer_ns), 1)) < 0.01;
}

uint64_t jitter_fixed_period(uint64_t nominal_ns)
{
	static const double usual_timers_ms[] = { 1,	       2,  2.5, 4,  5,	 10,
						  1000 / 60.0, 20, 25,	50, 100, 1000 };
	double period_ns = 0;
	bool is_bad = true;

	for (int draw = 0; is_bad && draw < MAX_DRAWS; draw++) {
		/* The range widens, since at 49 Hz nearly all of it beats with 20 ms. */
		period_ns =
			(double)nominal_ns * random_between(0.975 - 0.025 * draw / MAX_DRAWS, 0.99);
		is_bad = false;
		for (size_t i = 0; i < ARRAY_SIZE(usual_timers_ms); i++)
			is_bad |= beats(period_ns, usual_timers_ms[i] * NS_PER_MS);
	}
	return (uint64_t)period_ns;
}
