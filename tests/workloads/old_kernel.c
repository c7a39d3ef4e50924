/* Preloaded, it refuses what Linux 4.18 does not know, and BPF as a whole. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/syscall.h>

#define MAX_ARGUMENTS 6

static int is_too_new(const struct perf_event_attr *attr)
{
	return attr->ksymbol || attr->bpf_event || attr->cgroup || attr->build_id ||
	       attr->inherit_thread || attr->sample_type >= PERF_SAMPLE_AUX ||
	       attr->read_format > (PERF_FORMAT_GROUP << 1) - 1;
}

long syscall(long number, ...)
{
	long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
	void *words[MAX_ARGUMENTS];
	va_list list;

	va_start(list, number);
	for (int i = 0; i < MAX_ARGUMENTS; i++)
		words[i] = va_arg(list, void *);
	va_end(list);
	if (number == SYS_bpf || number >= SYS_pidfd_send_signal)
		errno = ENOSYS;
	else if (number == SYS_perf_event_open && is_too_new(words[0]))
		errno = EINVAL;
	else
		return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
	return -1;
}
