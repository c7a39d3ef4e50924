#include "sampler/timer.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/memory.h"

int timer_open(int epoll_fd, struct error *err)
{
	struct epoll_event woken = { .events = EPOLLIN | EPOLLET, .data.u32 = WOKEN_BY_TIMER };
	AUTO_CLOSE int fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);

	if (fd < 0 || epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &woken) < 0)
		return error_from_errno(err, "cannot make a timer");
	return take_fd(&fd);
}

/* From now, since a time namespace shifts the timer's clock. */
void timer_set(int fd, uint64_t time_ns)
{
	uint64_t now_ns = clock_now_ns();
	uint64_t wait_ns = time_ns == UINT64_MAX ? 0 : time_ns > now_ns ? time_ns - now_ns : 1;
	struct itimerspec wake = { .it_value = { (time_t)(wait_ns / NS_PER_S),
						 (long)(wait_ns % NS_PER_S) } };

	timerfd_settime(fd, 0, &wake, NULL);
}
