/*
 * Varies a sampling clock, which would otherwise meet work that runs on a timer at the same point
 * each time, or never.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * For a clock that goes by wall time. It runs in stretches of random length, and gains or loses one
 * whole period in each, so that it passes through every phase. Its ticks stay within two of their
 * nominal number, and each weighs the nominal period.
 */
struct jitter {
	uint64_t nominal_ns;
	uint64_t period_ns, began_ns, ends_ns; /* of this stretch */
	double ticks_behind;
};

/*
 * Begins a stretch. The caller then gives the clock `period_ns`, which restarts it. Start with
 * only `nominal_ns` set.
 */
void jitter_advance(struct jitter *jitter, uint64_t now_ns, size_t cpu_count);

/*
 * For a clock that goes by tasks' CPU time: a period that no timer is likely to share. Such a clock
 * cannot be restarted, since tasks that run little would never complete a period.
 */
uint64_t jitter_fixed_period(uint64_t nominal_ns);
