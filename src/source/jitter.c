#include "source/jitter.h"

#include <sys/param.h>
#include <sys/random.h>

#include "base/clock.h"

/* A stretch lasts about the longest of these. Each restart interrupts every CPU. */
#define STRETCH_PERIODS 64
#define STRETCH_NS (100 * NS_PER_MS)
#define STRETCH_NS_PER_CPU (2 * NS_PER_MS)

/* What a standstill of ours adds beyond this is not made up for at the cost of later times. */
#define MAX_TICKS_OFF 3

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

uint64_t jitter_fixed_period(uint64_t nominal_ns)
{
	return (uint64_t)((double)nominal_ns * random_between(0.985, 0.995));
}
