/* The parent's handle on one worker. */
#pragma once

#include "base/cursor.h"
#include "object/object.h"

struct worker_process {
	pid_t pid;
	int broker_fd;
	uint64_t cpu_ns; /* as last counted */
};

/* Returns 0 or a negative errno. It dies with the calling thread. */
int worker_process_start(const struct object *object, struct worker_process *worker);

/*
 * Returns the path that it asks for, to free, or NULL if it is gone. A relative one is from the
 * object's folder. The answer is an fd_message.
 */
char *worker_process_receive(const struct worker_process *worker);

/*
 * Has a worker of its own answer one request that opens no files. Returns what it wrote in time,
 * for the caller to free, or NULL.
 */
char *worker_process_ask(const struct object *object, int kind, struct bytes request,
			 int timeout_ms, size_t *size);

/* Kills it if need be, and returns its status as from waitpid(). */
int worker_process_end(struct worker_process *worker);

/* Brings `cpu_ns` up to date, and the total below. */
void worker_process_count_cpu(struct worker_process *worker);
uint64_t worker_processes_cpu_ns(void);

/* Its resident bytes that no file holds. */
size_t worker_process_memory(const struct worker_process *worker);
