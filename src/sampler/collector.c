#include "sampler/collector.h"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "os/priority.h"

/*
 * Past this samples are left in their rings, and the kernel counts those that it has to drop. The
 * side band is needed to name all later ones, and gets as much again.
 */
#define MAX_WAITING_BYTES ((size_t)48 << 20)

DEFINE_AUTO(collector_free, struct collector *)

static void *run(void *context)
{
	struct collector *collector = context;
	struct epoll_event woken[64];
	eventfd_t quit;

	priority_make_urgent();
	while (eventfd_read(collector->quit_fd, &quit) < 0) {
		int count = epoll_wait(collector->epoll_fd, woken, ARRAY_SIZE(woken), -1);
		bool is_urgent = sampler_attend(collector->sampler);

		for (int i = 0; i < count; i++)
			is_urgent |= woken[i].data.u32 != WOKEN_BY_TIMER;
		if (!is_urgent)
			continue;
		pthread_mutex_lock(&collector->lock);
		if (collector->waiting.bytes < 2 * MAX_WAITING_BYTES)
			sampler_drain(collector->sampler, &collector->waiting,
				      collector->waiting.bytes < MAX_WAITING_BYTES);
		pthread_mutex_unlock(&collector->lock);
		eventfd_write(collector->ready_fd, 1);
	}
	return NULL;
}

int collector_open(const struct sampler_options *options, struct collector **out, struct error *err)
{
	AUTO(collector_free) struct collector *collector = xmalloc(sizeof(*collector));
	struct epoll_event readable = { .events = EPOLLIN };

	*collector = (struct collector){
		.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		.ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.quit_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
	};
	priority_init_lock(&collector->lock);
	if (collector->ready_fd < 0 ||
	    epoll_ctl(collector->epoll_fd, EPOLL_CTL_ADD, collector->quit_fd, &readable) < 0)
		return error_from_errno(err, "cannot set up to wait for samples");
	int rc = sampler_open(options, collector->epoll_fd, &collector->sampler, err);

	rc = rc ?: thread_start(&collector->thread, run, collector, err);
	if (rc < 0)
		return rc;
	collector->has_thread = true;
	*out = TAKE(collector);
	return 0;
}

void collector_free(struct collector *collector)
{
	if (!collector)
		return;
	if (collector->has_thread) {
		eventfd_write(collector->quit_fd, 1);
		pthread_join(collector->thread, NULL);
	}
	sampler_free(collector->sampler);
	event_queue_deinit(&collector->waiting);
	close_fd_at(&collector->epoll_fd);
	close_fd_at(&collector->ready_fd);
	close_fd_at(&collector->quit_fd);
	free(collector);
}

uint64_t collector_enable(struct collector *collector, bool enabled)
{
	uint64_t time_ns = sampler_enable(collector->sampler, enabled);

	pthread_setname_np(collector->thread, enabled ? SAMPLING_THREAD_NAME : "ctprof");
	return time_ns;
}

/*
 * The time is taken first. Whatever led up to an event before that time is then in some ring by
 * the time that it is read, so no event is delivered ahead of its cause.
 */
uint64_t collector_take(struct collector *collector, struct event_queue *queue)
{
	eventfd_t wakes;

	eventfd_read(collector->ready_fd, &wakes);
	pthread_mutex_lock(&collector->lock);
	uint64_t horizon_ns = clock_now_ns();

	sampler_drain(collector->sampler, &collector->waiting, true);
	event_queue_move(queue, &collector->waiting);
	pthread_mutex_unlock(&collector->lock);
	return horizon_ns;
}
