#include "source/sideband.h"

#include <errno.h>
#include <limits.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "source/counter.h"
#include "source/perf_record.h"

/* A process's start takes about 1 kB. */
#define RING_SIZE (512u << 10)
#define LARGEST_RECORD (PATH_MAX + 128)
#define LONGEST_TICK_US 10000

struct ring {
	uint32_t cpu;
	int fd;
	struct perf_event_mmap_page *page;
};

struct sideband {
	int epoll_fd;
	VEC(struct ring) rings;
	uint8_t record[UINT16_MAX];
};

DEFINE_AUTO(sideband_free, struct sideband *)

static int open_ring(struct sideband *sideband, uint32_t cpu, struct error *err)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
		.sample_id_all = 1,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.comm_exec = 1,
		.task = 1,
		.ksymbol = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
		.watermark = 1,
		.wakeup_watermark = RING_SIZE / 4,
	};
	struct epoll_event readable = { .events = EPOLLIN | EPOLLET };
	AUTO_CLOSE int fd = perf_event_open_on_cpu(&attr, cpu);

	if (fd < 0 && errno == ENODEV) /* it has just gone off line */
		return 0;
	if (fd < 0 || epoll_ctl(sideband->epoll_fd, EPOLL_CTL_ADD, fd, &readable) < 0)
		return error_from_errno(err, "cannot watch mappings on CPU %u", cpu);
	void *page =
		mmap(NULL, getpagesize() + RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (page == MAP_FAILED)
		return error_from_errno(err, "cannot map a perf buffer (raise `ulimit -l`)");
	vec_push(&sideband->rings, (struct ring){ cpu, take_fd(&fd), page });
	return 0;
}

int sideband_open(const vec_u32 *cpus, int epoll_fd, struct sideband **out, struct error *err)
{
	AUTO(sideband_free) struct sideband *sideband = xcalloc(1, sizeof(*sideband));

	sideband->epoll_fd = epoll_fd;
	vec_for_each(cpu, cpus) {
		int rc = open_ring(sideband, *cpu, err);

		if (rc < 0)
			return rc;
	}
	*out = TAKE(sideband);
	return 0;
}

static void close_ring(const struct ring *ring)
{
	munmap(ring->page, getpagesize() + RING_SIZE);
	close(ring->fd);
}

static struct ring *ring_of(const struct sideband *sideband, uint32_t cpu)
{
	vec_for_each(ring, &sideband->rings)
		if (ring->cpu == cpu)
			return ring;
	return NULL;
}

/* An event's time stands still from when its CPU goes off line. */
bool sideband_hears(const struct sideband *sideband, uint32_t cpu)
{
	const struct ring *ring = ring_of(sideband, cpu);
	struct {
		uint64_t count, enabled_ns;
	} first, later;

	if (!ring || read(ring->fd, &first, sizeof(first)) != sizeof(first))
		return false;
	if (read(ring->fd, &later, sizeof(later)) == sizeof(later) &&
	    later.enabled_ns != first.enabled_ns)
		return true;
	/* Some machines' scheduler clock moves only with the tick. */
	usleep(LONGEST_TICK_US);
	return read(ring->fd, &later, sizeof(later)) == sizeof(later) &&
	       later.enabled_ns != first.enabled_ns;
}

int sideband_renew_cpu(struct sideband *sideband, uint32_t cpu, struct error *err)
{
	struct ring *ring = ring_of(sideband, cpu);

	if (ring) {
		close_ring(ring);
		*ring = sideband->rings.items[--sideband->rings.count];
	}
	return open_ring(sideband, cpu, err);
}

void sideband_free(struct sideband *sideband)
{
	if (!sideband)
		return;
	vec_for_each(ring, &sideband->rings)
		close_ring(ring);
	vec_free(&sideband->rings);
	free(sideband);
}

static void copy_out(const struct ring *ring, uint64_t position, void *to, size_t size)
{
	const uint8_t *data = (const uint8_t *)ring->page + ring->page->data_offset;
	size_t at = position % RING_SIZE, first = size < RING_SIZE - at ? size : RING_SIZE - at;

	memcpy(mempcpy(to, data + at, first), data, size - first);
}

/* Tasks outside our pid namespace have the id 0, and samples bring their own names. */
static bool is_wanted(const struct event *event)
{
	if (event->kind == EVENT_KERNEL_CODE || event->kind == EVENT_GAP)
		return true;
	return event->pid && event->kind != EVENT_NAME &&
	       (event->kind != EVENT_MAP || (event->map.protection & PROT_EXEC));
}

static void drain_ring(struct sideband *sideband, const struct ring *ring,
		       struct event_queue *queue)
{
	uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	uint64_t tail = ring->page->data_tail;
	struct perf_event_header header;
	struct event event = { 0 };

	for (uint64_t at = tail; at < head; at += header.size) {
		copy_out(ring, at, &header, sizeof(header));
		if (header.size < sizeof(header))
			break;
		copy_out(ring, at, sideband->record, header.size);
		if (perf_record_decode((struct bytes){ sideband->record, header.size }, &event) &&
		    is_wanted(&event))
			event_queue_add(queue, &event);
	}
	__atomic_store_n(&ring->page->data_tail, head, __ATOMIC_RELEASE);
	/* The kernel reports a loss only with the next record that fits: too late for samples. */
	if (head - tail > RING_SIZE - LARGEST_RECORD)
		event_queue_add(queue,
				&(struct event){ .kind = EVENT_GAP, .time_ns = event.time_ns });
}

void sideband_drain(struct sideband *sideband, struct event_queue *queue)
{
	vec_for_each(ring, &sideband->rings)
		drain_ring(sideband, ring, queue);
}
