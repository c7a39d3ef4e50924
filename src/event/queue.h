/* Keeps events, and puts them in the order of their times. */
#pragma once

#include "event/event.h"

struct queued_event {
	uint64_t time_ns;
	struct event *event;
	struct event_block *block; /* that holds it */
};

/* All zeros is an empty queue. */
struct event_queue {
	VEC(struct queued_event) entries, spare;
	struct event_block *block; /* that is being filled */
	size_t bytes;		   /* that the events take */
};

/* Copies the event, with all that it points at. Returns the copy. */
struct event *event_queue_add(struct event_queue *queue, const struct event *event);

/* Leaves `from` empty. The two share no memory afterwards, so they may be different threads'. */
void event_queue_move(struct event_queue *to, struct event_queue *from);

/*
 * Delivers and drops the events up to a time, in order. Those of one time keep the order in which
 * they came. The handler must not add any.
 */
void event_queue_deliver(struct event_queue *queue, uint64_t until_ns, event_handler *handler,
			 void *context);
void event_queue_deinit(struct event_queue *queue);
