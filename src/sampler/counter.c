#include "sampler/counter.h"

#include <errno.h>

#include "base/clock.h"
#include "base/file.h"
#include "bpf/shared/records.h"

#define SOFTWARE(id) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id
#define HARDWARE(id) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id

const struct counter counters[] = {
	{ "cpu-clock", NULL, SOFTWARE(CPU_CLOCK) },
	{ "task-clock", NULL, SOFTWARE(TASK_CLOCK) },
	{ "page-faults", "faults", SOFTWARE(PAGE_FAULTS) },
	{ "minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN) },
	{ "major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ) },
	{ "context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES) },
	{ "cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS) },
	{ "alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS) },
	{ "emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS) },
	{ "cycles", "cpu-cycles", HARDWARE(CPU_CYCLES) },
	{ "instructions", NULL, HARDWARE(INSTRUCTIONS) },
	{ "cache-references", NULL, HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", NULL, HARDWARE(CACHE_MISSES) },
	{ "branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", NULL, HARDWARE(BRANCH_MISSES) },
	{ "bus-cycles", NULL, HARDWARE(BUS_CYCLES) },
	{ "ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES) },
	{ "stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND) },
	{ 0 },
};

const struct counter *counter_find(const char *name)
{
	for (const struct counter *counter = counters; counter->name; counter++)
		if (!strcmp(name, counter->name) ||
		    (counter->alias && !strcmp(name, counter->alias)))
			return counter;
	return NULL;
}

bool counter_is_clock(const struct counter *counter)
{
	return counter->type == PERF_TYPE_SOFTWARE && (counter->config == PERF_COUNT_SW_CPU_CLOCK ||
						       counter->config == PERF_COUNT_SW_TASK_CLOCK);
}

bool counter_fires_each_time(const struct counter *counter)
{
	return counter->type == PERF_TYPE_SOFTWARE && !counter_is_clock(counter);
}

struct perf_event_attr counter_attr(const struct counter *counter, uint32_t hz)
{
	struct perf_event_attr attr = {
		.type = counter->type,
		.config = counter->config,
		.disabled = 1,
	};

	if (counter_is_clock(counter)) {
		attr.sample_period = NS_PER_S / hz;
		attr.exclude_idle = 1;
	} else {
		attr.sample_freq = hz;
		attr.freq = 1;
	}
	return attr;
}

int counter_explain(const struct counter *counter, uint32_t cpu, int code, struct error *err)
{
	if (code == -ENOENT || code == -EOPNOTSUPP || code == -ENODEV)
		return error_set(
			err, code,
			"this machine cannot sample the event %s: CPU %u has no such counter "
			"(virtual machines often have none). Leave it out; cpu-clock and the "
			"other software events work everywhere",
			counter->name, cpu);
	return error_set(err, code, "cannot open the event %s on CPU %u: %s", counter->name, cpu,
			 strerror(-code));
}

long counter_rate_limit(void)
{
	return file_read_number("/proc/sys/kernel/perf_event_max_sample_rate", INT32_MAX);
}

long counter_max_stack(void)
{
	long limit =
		file_read_number("/proc/sys/kernel/perf_event_max_stack", PERF_MAX_STACK_DEPTH);

	return limit < MAX_KERNEL_FRAMES ? limit : MAX_KERNEL_FRAMES;
}

uint64_t counter_tick_ns(void)
{
	struct timespec tick = { 0 };

	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	return timespec_ns(tick);
}

int counter_check_rate(const char *option, uint32_t hz, struct error *err)
{
	long limit = counter_rate_limit();

	if (hz <= limit)
		return 0;
	return error_set(err, -EINVAL,
			 "%s %u is above this kernel's limit of %ld. Lower it, or raise the sysctl "
			 "kernel.perf_event_max_sample_rate",
			 option, hz, limit);
}
