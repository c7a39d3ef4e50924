#include "sampler/perf_ring.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "sampler/privileges.h"

struct perf_event_attr perf_ring_attr(struct perf_event_attr attr, uint64_t size)
{
	attr.watermark = 1;
	attr.wakeup_watermark = size / 4;
	return attr;
}

int perf_ring_map(struct perf_ring *ring, int fd, uint32_t cpu, uint64_t size, int epoll_fd,
		  struct error *err)
{
	struct epoll_event readable = { .events = EPOLLIN | EPOLLET };
	AUTO_CLOSE int owner = fd;
	void *page = mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (page == MAP_FAILED && errno == EPERM)
		return error_set(
			err, -ENOBUFS,
			"we may not lock the memory for perf's buffers. Raise `ulimit -l` or "
			"kernel.perf_event_mlock_kb, or end your other recordings");
	if (page == MAP_FAILED)
		return error_from_errno(err, "cannot map a perf buffer");
	*ring = (struct perf_ring){ cpu, take_fd(&owner), page, .size = size };
	if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &readable) == 0)
		return 0;
	int rc = error_from_errno(err, "cannot watch a perf buffer");

	perf_ring_close(ring);
	return rc;
}

void perf_ring_close(struct perf_ring *ring)
{
	perf_ring_close_feeds(ring);
	munmap(ring->page, getpagesize() + ring->size);
	close(ring->fd);
}

int perf_ring_add_feed(struct perf_ring *ring, struct perf_event_attr *attr,
		       struct perf_scope scope)
{
	AUTO_CLOSE int fd = perf_event_open(attr, scope, (int)ring->cpu);

	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0)
		return -errno;
	vec_push(&ring->feeds, take_fd(&fd));
	return 0;
}

void perf_ring_close_feeds(struct perf_ring *ring)
{
	vec_for_each(fd, &ring->feeds)
		close(*fd);
	vec_free(&ring->feeds);
}

uint64_t perf_ring_allowance(size_t cpu_count)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
	if (limit.rlim_max == RLIM_INFINITY || has_capability(CAP_IPC_LOCK) || perf_paranoia() < 0)
		return UINT64_MAX;
	return ((uint64_t)file_read_number("/proc/sys/kernel/perf_event_mlock_kb", 0) << 10) +
	       limit.rlim_max / cpu_count;
}

static const uint8_t *data_of(const struct perf_ring *ring)
{
	return (const uint8_t *)ring->page + ring->page->data_offset;
}

void perf_ring_copy(const struct perf_ring *ring, uint64_t position, void *to, size_t size)
{
	size_t at = position % ring->size, first = size < ring->size - at ? size : ring->size - at;

	memcpy(mempcpy(to, data_of(ring) + at, first), data_of(ring), size - first);
}

struct bytes perf_ring_record(const struct perf_ring *ring, uint64_t position, uint8_t *spare)
{
	size_t at = position % ring->size;
	struct perf_event_header header;

	perf_ring_copy(ring, position, &header, sizeof(header));
	if (at + header.size <= ring->size)
		return (struct bytes){ data_of(ring) + at, header.size };
	perf_ring_copy(ring, position, spare, header.size);
	return (struct bytes){ spare, header.size };
}

bool perf_ring_release(const struct perf_ring *ring, uint64_t position, size_t largest)
{
	uint64_t tail = perf_ring_tail(ring);

	__atomic_store_n(&ring->page->data_tail, position, __ATOMIC_SEQ_CST);
	return perf_ring_head(ring) - tail + largest > ring->size;
}
