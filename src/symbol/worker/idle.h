/*
 * Workers that are kept for more addresses of their objects, since parsing an object is most of the
 * cost of symbolizing. They all belong to one thread, and their number and memory are bounded.
 */
#pragma once

#include "object/stamp.h"
#include "symbol/worker/process.h"

struct idle_worker {
	struct object_stamp stamp;
	struct worker_process process;
	size_t memory;
	uint32_t rounds; /* without work */
};

/* All zeros is none. */
typedef VEC(struct idle_worker) idle_workers;

void idle_workers_deinit(idle_workers *workers);

/* Returns false if the object has none. */
bool idle_workers_take(idle_workers *workers, const struct object *object,
		       struct worker_process *process);

/* Takes it over. To make room, it ends those that have used the least CPU time. */
void idle_workers_add(idle_workers *workers, const struct object *object,
		      struct worker_process process);

/* Call it after each profile. It ends those that have long had nothing to do. */
void idle_workers_end_round(idle_workers *workers);
