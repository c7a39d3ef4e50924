#include "source/collector.h"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "source/sideband.h"

/* Past this the rings are left to fill, and the kernel counts what it has to drop. */
#define MAX_WAITING_BYTES ((size_t)48 << 20)

struct collector {
	int epoll_fd, ready_fd, quit_fd;
	pthread_t thread;
	bool has_thread, samples_all_cpus;

	pthread_mutex_t lock; /* over the draining of these, and over `waiting` */
	struct bpf_sampler *sampler;
	struct sideband *sideband;
	struct event_queue waiting;
};

DEFINE_AUTO(collector_free, struct collector *)

static void drain(struct collector *collector)
{
	bpf_sampler_drain(collector->sampler, &collector->waiting);
	sideband_drain(collector->sideband, &collector->waiting);
}

static void *run(void *context)
{
	struct collector *collector = context;
	struct epoll_event woken[64];
	eventfd_t quit;

	while (eventfd_read(collector->quit_fd, &quit) < 0) {
		epoll_wait(collector->epoll_fd, woken, ARRAY_SIZE(woken), -1);
		pthread_mutex_lock(&collector->lock);
		if (collector->waiting.bytes < MAX_WAITING_BYTES)
			drain(collector);
		pthread_mutex_unlock(&collector->lock);
		eventfd_write(collector->ready_fd, 1);
	}
	return NULL;
}

int collector_open(const struct sampler_options *options, struct collector **out, struct error *err)
{
	AUTO(collector_free) struct collector *collector = xmalloc(sizeof(*collector));
	struct epoll_event readable = { .events = EPOLLIN };
	AUTO_VEC vec_u32 all_cpus = { 0 };

	*collector = (struct collector){
		.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		.ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.quit_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.samples_all_cpus = !options->cpus.count,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	if (collector->ready_fd < 0 ||
	    epoll_ctl(collector->epoll_fd, EPOLL_CTL_ADD, collector->quit_fd, &readable) < 0)
		return error_from_errno(err, "cannot set up to wait for samples");
	int rc = cpus_online(&all_cpus, err);

	rc = rc ?: bpf_sampler_open(options, collector->epoll_fd, &collector->sampler, err);
	/* On every CPU, sampled or not: a process may map a library anywhere. */
	rc = rc ?: sideband_open(&all_cpus, collector->epoll_fd, &collector->sideband, err);
	if (rc < 0)
		return rc;
	rc = pthread_create(&collector->thread, NULL, run, collector);
	if (rc != 0)
		return error_set(err, -rc, "cannot start a thread: %s", strerror(rc));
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
	bpf_sampler_free(collector->sampler);
	sideband_free(collector->sideband);
	event_queue_deinit(&collector->waiting);
	close_fd_at(&collector->epoll_fd);
	close_fd_at(&collector->ready_fd);
	close_fd_at(&collector->quit_fd);
	free(collector);
}

struct bpf_sampler *collector_sampler(const struct collector *collector)
{
	return collector->sampler;
}

int collector_fd(const struct collector *collector)
{
	return collector->ready_fd;
}

static void renew_cpu(struct collector *collector, uint32_t cpu)
{
	struct triggers *triggers = bpf_sampler_triggers(collector->sampler);
	struct error err;

	/* A CPU that is only halfway up fails, and is found again at the next look. */
	if ((collector->samples_all_cpus || vec_u32_has(&triggers->cpus, cpu)) &&
	    triggers_renew_cpu(triggers, cpu, &err) < 0)
		return;
	pthread_mutex_lock(&collector->lock);
	drain(collector);
	if (sideband_renew_cpu(collector->sideband, cpu, &err) == 0)
		event_queue_add(&collector->waiting,
				&(struct event){ .kind = EVENT_GAP, .time_ns = clock_now_ns() });
	pthread_mutex_unlock(&collector->lock);
}

void collector_follow_cpus(struct collector *collector)
{
	AUTO_VEC vec_u32 online = { 0 };
	struct error err;

	cpus_online(&online, &err);
	vec_for_each(cpu, &online)
		if (!sideband_hears(collector->sideband, *cpu))
			renew_cpu(collector, *cpu);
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

	drain(collector);
	event_queue_move(queue, &collector->waiting);
	pthread_mutex_unlock(&collector->lock);
	return horizon_ns;
}
