#include "source/counter.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "analysis/devices.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/parse.h"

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

const struct counter off_cpu_counter = { .name = OFF_CPU_TYPE, .type = PERF_TYPE_MAX };

const struct counter *counter_find(const char *name)
{
	for (const struct counter *counter = counters; counter->name; counter++)
		if (!strcmp(name, counter->name) ||
		    (counter->alias && !strcmp(name, counter->alias)))
			return counter;
	return NULL;
}

static bool is_clock(const struct counter *counter)
{
	return counter->type == PERF_TYPE_SOFTWARE && (counter->config == PERF_COUNT_SW_CPU_CLOCK ||
						       counter->config == PERF_COUNT_SW_TASK_CLOCK);
}

bool counter_fires_each_time(const struct counter *counter)
{
	return counter->type == PERF_TYPE_SOFTWARE && !is_clock(counter);
}

int perf_event_open_on_cpu(struct perf_event_attr *attr, uint32_t cpu)
{
	attr->size = sizeof(*attr);
	return (int)syscall(SYS_perf_event_open, attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

int counter_open(const struct counter *counter, uint32_t hz, uint32_t cpu, struct error *err)
{
	struct perf_event_attr attr = {
		.type = counter->type,
		.config = counter->config,
		.disabled = 1,
		.sample_period = 1,
	};

	if (is_clock(counter)) {
		attr.sample_period = NS_PER_S / hz;
		attr.exclude_idle = 1;
	} else if (counter->type == PERF_TYPE_HARDWARE) {
		attr.sample_freq = hz;
		attr.freq = 1;
	}
	int fd = perf_event_open_on_cpu(&attr, cpu);

	if (fd >= 0)
		return fd;
	if (errno == ENOENT || errno == EOPNOTSUPP || errno == ENODEV)
		return error_set(
			err, -errno,
			"this machine cannot sample the event %s: CPU %u has no such counter "
			"(virtual machines often have none). Leave it out; cpu-clock and the "
			"other software events work everywhere",
			counter->name, cpu);
	return error_from_errno(err, "cannot open the event %s on CPU %u", counter->name, cpu);
}

int counter_check_rate(const char *option, uint32_t hz, struct error *err)
{
	long limit = file_read_number("/proc/sys/kernel/perf_event_max_sample_rate", hz);

	if (hz <= limit)
		return 0;
	return error_set(err, -EINVAL,
			 "%s %u is above this kernel's limit of %ld. Lower it, or raise the sysctl "
			 "kernel.perf_event_max_sample_rate",
			 option, hz, limit);
}

bool cpu_is_online(uint32_t cpu)
{
	AUTO_VEC vec_u32 online = { 0 };
	struct error err;

	return cpus_online(&online, &err) < 0 || vec_u32_has(&online, cpu);
}

int cpus_online(vec_u32 *cpus, struct error *err)
{
	static const char path[] = "/sys/devices/system/cpu/online";
	AUTO_FREE char *list = file_read_text(path);

	if (!list)
		return error_from_errno(err, "cannot read %s (is /sys mounted?)", path);
	list[strcspn(list, "\n")] = '\0';
	return parse_cpu_list(list, cpus) ? 0 : error_set(err, -EINVAL, "%s is no CPU list", path);
}
