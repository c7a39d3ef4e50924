/* perf.data as a source of events, like a live sampler. */
#pragma once

#include "event/event.h"
#include "perfdata/facts.h"

/*
 * Delivers the events in the order of their times. A sample's `counter` is the index of its event
 * in `facts`, which is filled on the way. `fd` is seekable. Errors give the position.
 */
int perf_data_replay(int fd, struct perf_facts *facts, event_handler *handler, void *context,
		     struct error *err);
