#include "sampler/perf_open.h"

#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int perf_event_open(struct perf_event_attr *attr, struct perf_scope scope, int cpu)
{
	unsigned long flags = scope.kind == SCOPE_CGROUP ? PERF_FLAG_PID_CGROUP : 0;

	attr->size = sizeof(*attr);
	return (int)syscall(SYS_perf_event_open, attr, scope.id, cpu, -1,
			    flags | PERF_FLAG_FD_CLOEXEC);
}

struct perf_event_attr perf_dummy_attr(void)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.exclude_kernel = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
}
