/*
 * Empties the kernel's rings. Reading a large object's CFI keeps the recorder busy for longer than
 * a ring of copied stacks lasts, so a thread of its own does it whenever the kernel asks.
 */
#pragma once

#include "sampler/sampler.h"

struct collector {
	int epoll_fd, quit_fd;
	int ready_fd; /* readable when work should not wait for the next regular collector_take() */
	pthread_t thread;
	bool has_thread;

	pthread_mutex_t lock; /* over the draining of the sampler, and over `waiting` */
	struct sampler *sampler;
	struct event_queue waiting;
};

int collector_open(const struct sampler_options *options, struct collector **out,
		   struct error *err);
void collector_free(struct collector *collector);

/*
 * As sampler_enable(). Meanwhile its thread has the name SAMPLING_THREAD_NAME, by which a script
 * can tell that sampling has begun.
 */
#define SAMPLING_THREAD_NAME "ctprof-sampling"
uint64_t collector_enable(struct collector *collector, bool enabled);

/* Moves all events into `queue`. Returns the time up to which none is missing. */
uint64_t collector_take(struct collector *collector, struct event_queue *queue);
