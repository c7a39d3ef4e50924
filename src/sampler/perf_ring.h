/* One CPU's perf buffer, and the events that write into it. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/vec.h"
#include "sampler/perf_open.h"

struct perf_ring {
	uint32_t cpu;
	int fd; /* of the event that owns it */
	struct perf_event_mmap_page *page;
	uint64_t size;
	VEC(int) feeds; /* the other events */
};

/*
 * Takes over `fd`, whose event must have come from perf_ring_attr(). Returns -ENOBUFS where we
 * may not lock that much memory. A failure leaves nothing to close.
 */
int perf_ring_map(struct perf_ring *ring, int fd, uint32_t cpu, uint64_t size, int epoll_fd,
		  struct error *err);
void perf_ring_close(struct perf_ring *ring);

/* Has the owner of a ring of this size wake us when it is a quarter full. */
struct perf_event_attr perf_ring_attr(struct perf_event_attr attr, uint64_t size);

/* Opens a further event on the ring's CPU. Returns 0 or a negative errno. */
int perf_ring_add_feed(struct perf_ring *ring, struct perf_event_attr *attr,
		       struct perf_scope scope);
void perf_ring_close_feeds(struct perf_ring *ring);

/* The bytes of rings that we may have for each CPU, if the user has no others. Raises our limit. */
uint64_t perf_ring_allowance(size_t cpu_count);

/* Positions count all the bytes ever written. Records lie from the tail to the head. */
static inline uint64_t perf_ring_head(const struct perf_ring *ring)
{
	return __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
}

static inline uint64_t perf_ring_tail(const struct perf_ring *ring)
{
	return ring->page->data_tail;
}

void perf_ring_copy(const struct perf_ring *ring, uint64_t position, void *to, size_t size);

/* In place, or in `spare` if it wraps. `spare` must have room for UINT16_MAX bytes. */
struct bytes perf_ring_record(const struct perf_ring *ring, uint64_t position, uint8_t *spare);

/* Frees all before `position`. Returns whether a record of `largest` bytes may have been lost. */
bool perf_ring_release(const struct perf_ring *ring, uint64_t position, size_t largest);
