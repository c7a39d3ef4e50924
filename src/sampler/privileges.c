#include "sampler/privileges.h"

#include <errno.h>
#include <linux/capability.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "sampler/perf_open.h"

/* Debian's and Ubuntu's kernels add levels above this, at which nothing is allowed. */
#define HIGHEST_USUAL_PARANOIA 2

bool has_capability(unsigned capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	syscall(SYS_capget, &header, sets);
	return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

long perf_paranoia(void)
{
	return file_read_number("/proc/sys/kernel/perf_event_paranoid", HIGHEST_USUAL_PARANOIA);
}

static void explain(int failure, long needed_paranoia, struct error *why)
{
	long paranoia = perf_paranoia();
	const char *capability =
		paranoia > HIGHEST_USUAL_PARANOIA ? "CAP_SYS_ADMIN" : "CAP_PERFMON";

	if (failure == ENOSYS)
		error_format(why, "this kernel or sandbox has no perf events. Use a kernel with "
				  "CONFIG_PERF_EVENTS, as distributions' are");
	else if (failure != EACCES && failure != EPERM)
		error_format(why, "perf_event_open fails: %s", strerror(failure));
	else if (paranoia <= needed_paranoia)
		error_format(why,
			     "a seccomp filter or a security module denies perf_event_open. In a "
			     "container, add CAP_PERFMON");
	else if (geteuid() == 0)
		error_format(why,
			     "kernel.perf_event_paranoid is %ld, and we are root without %s on the "
			     "host. Add it to the container or service",
			     paranoia, capability);
	else
		error_format(
			why,
			"kernel.perf_event_paranoid is %ld. Run it with sudo or %s, or allow it "
			"with `sudo sysctl kernel.perf_event_paranoid=%ld`",
			paranoia, capability, needed_paranoia);
}

int perf_access_check(enum perf_access access, struct error *err)
{
	struct perf_event_attr attr = perf_dummy_attr();

	attr.disabled = 1;
	attr.exclude_kernel = access == PERF_ACCESS_USER_MODE;
	AUTO_CLOSE int fd = perf_event_open(
		&attr, access == PERF_ACCESS_ALL_TASKS ? ALL_TASKS : OWN_THREAD, sched_getcpu());

	if (fd >= 0)
		return 0;
	explain(errno, HIGHEST_USUAL_PARANOIA - (long)access, err);
	return -EPERM;
}
