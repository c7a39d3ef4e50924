#include "os/priority.h"

#include <sys/resource.h>

/* Whoever starts us under nice or chrt has chosen already. */
static bool is_ordinary(int nice)
{
	return nice <= 0 && (sched_getscheduler(0) & ~SCHED_RESET_ON_FORK) == SCHED_OTHER;
}

/* On Linux these calls are about one thread. Without CAP_SYS_NICE, RLIMIT_NICE sets the limit. */
int priority_raise(void)
{
	int usual = getpriority(PRIO_PROCESS, 0);

	for (int nice = PRIO_MIN; is_ordinary(usual) && nice < usual; nice++)
		if (setpriority(PRIO_PROCESS, 0, nice) == 0)
			break;
	return usual;
}

void priority_restore(int nice)
{
	setpriority(PRIO_PROCESS, 0, nice);
}

void priority_make_urgent(void)
{
	struct rlimit limit;

	/* Past that limit on its time the kernel would kill us. */
	if (is_ordinary(priority_raise()) && getrlimit(RLIMIT_RTTIME, &limit) == 0 &&
	    limit.rlim_cur == RLIM_INFINITY)
		pthread_setschedparam(pthread_self(), SCHED_RR, &(struct sched_param){ 1 });
}

void priority_init_lock(pthread_mutex_t *lock)
{
	pthread_mutexattr_t how;

	pthread_mutexattr_init(&how);
	pthread_mutexattr_setprotocol(&how, PTHREAD_PRIO_INHERIT);
	if (pthread_mutex_init(lock, &how) != 0)
		pthread_mutex_init(lock, NULL);
	pthread_mutexattr_destroy(&how);
}
