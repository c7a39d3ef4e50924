/* Runs one worker for each object, several at a time, and outlives whatever they do. */
#pragma once

#include "object/object.h"
#include "symbol/protocol.h"

struct worker_task {
	struct object *object; /* gets the split_paths that were opened */
	const struct query *queries;
	size_t count;
};

/* `answers` is all that the worker wrote. `failure` is NULL, or says how it came to grief. */
typedef void worker_done(void *context, size_t task, const void *answers, size_t size,
			 const char *failure);

void workers_run(const struct worker_task *tasks, size_t count, worker_done *done, void *context);
