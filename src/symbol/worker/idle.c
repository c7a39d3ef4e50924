#include "symbol/worker/idle.h"

#include "base/file.h"

#define MAX_IDLE_WORKERS 16
#define MAX_IDLE_MEMORY ((size_t)48 << 20)
#define MAX_IDLE_ROUNDS 10

static void end_at(idle_workers *workers, struct idle_worker *worker)
{
	worker_process_end(&worker->process);
	*worker = workers->items[--workers->count];
}

void idle_workers_deinit(idle_workers *workers)
{
	vec_for_each(worker, workers)
		worker_process_end(&worker->process);
	vec_free(workers);
}

bool idle_workers_take(idle_workers *workers, const struct object *object,
		       struct worker_process *process)
{
	struct object_stamp stamp = object_stamp_of(object);

	vec_for_each(worker, workers) {
		if (memcmp(&worker->stamp, &stamp, sizeof(stamp)) != 0)
			continue;
		/* An idle worker's socket is readable only if it has died. */
		if (fd_is_readable(worker->process.broker_fd))
			break;
		*process = worker->process;
		*worker = workers->items[--workers->count];
		return true;
	}
	return false;
}

void idle_workers_add(idle_workers *workers, const struct object *object,
		      struct worker_process process)
{
	size_t memory = worker_process_memory(&process);

	/* What it unpacks of a DWARF package is in a memfd, which `memory` does not count. */
	if (memory > MAX_IDLE_MEMORY || object->package_fd >= 0) {
		worker_process_end(&process);
		return;
	}
	worker_process_count_cpu(&process);
	vec_push(workers,
		 (struct idle_worker){ object_stamp_of(object), process, .memory = memory });
	for (;;) {
		struct idle_worker *cheapest = workers->items;

		memory = 0;
		vec_for_each(worker, workers) {
			memory += worker->memory;
			if (worker->process.cpu_ns < cheapest->process.cpu_ns)
				cheapest = worker;
		}
		if (workers->count <= MAX_IDLE_WORKERS && memory <= MAX_IDLE_MEMORY)
			return;
		end_at(workers, cheapest);
	}
}

void idle_workers_end_round(idle_workers *workers)
{
	for (size_t i = workers->count; i-- > 0;) {
		struct idle_worker *worker = &workers->items[i];

		if (worker->rounds++ >= MAX_IDLE_ROUNDS ||
		    fd_is_readable(worker->process.broker_fd))
			end_at(workers, worker);
	}
}
