/* The events that would have told of a process, had we been there: from /proc. */
#pragma once

#include "event/event.h"

/* Queues EVENT_PROCESS, then its threads and executable mappings; nothing if it has ended. */
void describe_process(uint32_t pid, struct event_queue *queue);
