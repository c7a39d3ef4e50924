#include "sampler/sideband.h"

#include <errno.h>
#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "event/perf_record.h"
#include "os/cpus.h"
#include "sampler/perf_ring.h"

#define LARGEST_RECORD (PATH_MAX + 128)
#define LONGEST_TICK_US 10000
#define MIN_RING_SIZE (64u << 10)

struct sideband {
	bool is_of_all_tasks;
	uint64_t ring_size;
	int epoll_fd;
	VEC(struct perf_ring) rings;
	uint64_t gap_ns; /* the time of a gap that is yet to be queued; or 0 */
	uint8_t spare[UINT16_MAX];
};

DEFINE_AUTO(sideband_free, struct sideband *)

static struct perf_event_attr listening_attr(void)
{
	struct perf_event_attr attr = perf_dummy_attr();

	attr.sample_type = PERF_SAMPLE_TIME;
	attr.sample_id_all = 1;
	attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = 1;
	return attr;
}

static int open_owner(const struct sideband *sideband, uint32_t cpu)
{
	struct perf_event_attr attr =
		perf_ring_attr(sideband->is_of_all_tasks ? listening_attr() : perf_dummy_attr(),
			       sideband->ring_size);

	if (!sideband->is_of_all_tasks)
		return perf_event_open(&attr, OWN_THREAD, (int)cpu);
	attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
	attr.ksymbol = 1;
	int fd = perf_event_open(&attr, ALL_TASKS, (int)cpu);

	attr.ksymbol = 0; /* it came with Linux 5.1 */
	return fd < 0 && errno == EINVAL ? perf_event_open(&attr, ALL_TASKS, (int)cpu) : fd;
}

static int open_ring(struct sideband *sideband, uint32_t cpu, struct error *err)
{
	int fd = open_owner(sideband, cpu);
	struct perf_ring ring;

	if (fd < 0 && errno == ENODEV) /* it has just gone off line */
		return 0;
	if (fd < 0)
		return error_from_errno(err, "cannot watch mappings on CPU %u", cpu);
	int rc = perf_ring_map(&ring, fd, cpu, sideband->ring_size, sideband->epoll_fd, err);

	if (rc == 0)
		vec_push(&sideband->rings, ring);
	return rc;
}

static int open_rings(bool of_all_tasks, uint64_t ring_size, int epoll_fd, struct sideband **out,
		      struct error *err)
{
	AUTO(sideband_free) struct sideband *sideband = xcalloc(1, sizeof(*sideband));
	AUTO_VEC vec_u32 cpus = { 0 };
	int rc = cpus_online(&cpus, err);

	sideband->is_of_all_tasks = of_all_tasks;
	sideband->ring_size = ring_size;
	sideband->epoll_fd = epoll_fd;
	for (size_t i = 0; rc == 0 && i < cpus.count; i++)
		rc = open_ring(sideband, cpus.items[i], err);
	if (rc == 0)
		*out = TAKE(sideband);
	return rc;
}

int sideband_open(bool of_all_tasks, uint64_t ring_size, int epoll_fd, struct sideband **out,
		  struct error *err)
{
	for (;; ring_size /= 2) {
		int rc = open_rings(of_all_tasks, ring_size, epoll_fd, out, err);

		if (rc != -ENOBUFS || ring_size <= MIN_RING_SIZE)
			return rc;
	}
}

int sideband_add_thread(struct sideband *sideband, uint32_t tid)
{
	struct perf_event_attr attr = listening_attr();
	int rc = 0;

	attr.inherit = 1;
	for (size_t i = 0; rc == 0 && i < sideband->rings.count; i++)
		rc = perf_ring_add_feed(&sideband->rings.items[i], &attr,
					(struct perf_scope){ SCOPE_THREAD, (int)tid });
	return rc;
}

static struct perf_ring *ring_of(const struct sideband *sideband, uint32_t cpu)
{
	vec_for_each(ring, &sideband->rings)
		if (ring->cpu == cpu)
			return ring;
	return NULL;
}

/* An event's time stands still from when its CPU goes off line. */
bool sideband_hears(const struct sideband *sideband, uint32_t cpu)
{
	const struct perf_ring *ring = ring_of(sideband, cpu);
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
	struct perf_ring *ring = ring_of(sideband, cpu);

	if (ring) {
		perf_ring_close(ring);
		*ring = sideband->rings.items[--sideband->rings.count];
	}
	int rc = open_ring(sideband, cpu, err);

	if (rc == 0)
		sideband->gap_ns = clock_now_ns();
	return rc;
}

void sideband_free(struct sideband *sideband)
{
	if (!sideband)
		return;
	vec_for_each(ring, &sideband->rings)
		perf_ring_close(ring);
	vec_free(&sideband->rings);
	free(sideband);
}

/* Tasks outside our pid namespace have the id 0. */
static bool is_wanted(const struct event *event)
{
	if (event->kind == EVENT_KERNEL_CODE || event->kind == EVENT_GAP)
		return true;
	return event->pid && (event->kind != EVENT_MAP || (event->map.protection & PROT_EXEC));
}

static void add_gap(struct event_queue *queue, uint64_t time_ns)
{
	event_queue_add(queue, &(struct event){ .kind = EVENT_GAP, .time_ns = time_ns });
}

static void drain_ring(struct sideband *sideband, const struct perf_ring *ring,
		       struct event_queue *queue)
{
	uint64_t head = perf_ring_head(ring);
	struct event event = { 0 };

	for (uint64_t at = perf_ring_tail(ring); at < head;) {
		struct bytes record = perf_ring_record(ring, at, sideband->spare);

		if (record.size < sizeof(struct perf_event_header))
			break;
		if (perf_record_decode(record, &event) && is_wanted(&event))
			event_queue_add(queue, &event);
		at += record.size;
	}
	/* The kernel reports a loss only with the next record that fits: too late for samples. */
	if (perf_ring_release(ring, head, LARGEST_RECORD))
		add_gap(queue, event.time_ns);
}

void sideband_drain(struct sideband *sideband, struct event_queue *queue)
{
	vec_for_each(ring, &sideband->rings)
		drain_ring(sideband, ring, queue);
	if (sideband->gap_ns)
		add_gap(queue, sideband->gap_ns);
	sideband->gap_ns = 0;
}
