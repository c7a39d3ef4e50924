/* A trace's slices in a range, with their processes and threads. */
#pragma once

#include "analysis/query.h"

enum event_order {
	EVENTS_BY_START,
	EVENTS_BY_END,
};

/* All zeros is an empty one. */
struct event_list {
	const struct slices *source;
	struct timeline timeline;
	VEC(const struct slice *) slices;
	VEC(const struct track *) tracks; /* each process, and then its threads */
};

int events_build(const struct profile *profile, const struct filter *filter, enum event_order order,
		 struct event_list *list, struct error *err);
void events_deinit(struct event_list *list);

/*
 * {events: [{name, pid, tid, start_us, duration_us}], processes: [{pid, name, threads: [{tid,
 * name}]}]}, with the first `max_rows` events.
 */
void events_write_json(const struct event_list *list, size_t max_rows, FILE *to);
