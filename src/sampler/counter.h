/* The perf events that can drive sampling. "Counter" keeps them apart from struct event. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>

#include "base/error.h"
#include "base/vec.h"

struct counter {
	const char *name, *alias;
	uint32_t type;
	uint64_t config;
};

/* cpu-clock comes first, and an entry without a name last. */
extern const struct counter counters[];

const struct counter *counter_find(const char *name);

bool counter_is_clock(const struct counter *counter);

/* Whether it fires at each occurrence, so that the sampler has to thin it out. */
bool counter_fires_each_time(const struct counter *counter);

/* Of a disabled event that fires about `hz` times a second. */
struct perf_event_attr counter_attr(const struct counter *counter, uint32_t hz);

/* For the negative errno of perf_event_open(), which it returns. */
int counter_explain(const struct counter *counter, uint32_t cpu, int code, struct error *err);

/* The kernel lowers it by itself when samples take too long. */
long counter_rate_limit(void);

/* The most kernel frames that a sample can have. */
long counter_max_stack(void);

/* Until the next of these, a throttled event stands still. */
uint64_t counter_tick_ns(void);

/* Above its limit the kernel throttles, and samples would vanish. `option` set the rate. */
int counter_check_rate(const char *option, uint32_t hz, struct error *err);
