/* The events that would have told of a process, had we been there: from /proc. */
#pragma once

#include "event/queue.h"

/* Queues EVENT_PROCESS, then its threads and executable mappings; nothing if it has ended. */
void describe_process(uint32_t pid, struct event_queue *queue);

/* Whether all the code that it has mapped by now is as we have it. */
bool describe_confirms(const struct process *process, uint32_t tid);
