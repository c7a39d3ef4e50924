#include "runtime/jit/watch.h"

#include "base/clock.h"

#define MAX_IDLE_NS (600 * NS_PER_S)
#define GROWTH_IN_CODES 100000

static void watched_jit_free(struct watched_jit *jit)
{
	jit_files_deinit(&jit->files);
	free(jit);
}

static void *open_watch(const struct runtime_host *host)
{
	struct jit_watch *watch = xcalloc(1, sizeof(*watch));

	watch->host = host;
	return watch;
}

static void close_watch(void *state)
{
	struct jit_watch *watch = state;

	intmap_for_each(slot, &watch->by_serial)
		watched_jit_free(intmap_slot_pointer(slot));
	intmap_deinit(&watch->by_serial);
	free(watch);
}

static size_t code_count(const struct watched_jit *jit)
{
	return jit->files.map_codes.codes.count + jit->files.dump_codes.codes.count;
}

struct watched_jit *jit_watch_get(struct jit_watch *watch, const struct process *process,
				  uint32_t tid)
{
	struct object_store *store = watch->host->objects;
	struct watched_jit *jit = intmap_get_pointer(&watch->by_serial, process->serial);

	if (jit && jit->batch == watch->batch)
		return jit;
	if (!jit) {
		jit = xmalloc(sizeof(*jit));
		*jit = (struct watched_jit){ .pid = process->pid, .serial = process->serial };
		if (object_store_is_live(store))
			jit_files_init(&jit->files, process, tid);
		else
			jit_files_init_gone(&jit->files,
					    watch->host->is_from_here ? process->pid : 0);
		intmap_put_pointer(&watch->by_serial, process->serial, jit);
	}
	jit->batch = watch->batch;
	jit->held_ns = clock_now_ns();
	jit_files_update(&jit->files, process, tid, store);
	jit->first_code_count = jit->first_code_count ?: code_count(jit);
	return jit;
}

static const struct process *process_of(const struct watched_jit *jit,
					const struct process_table *processes)
{
	const struct process *process = process_find(processes, jit->pid);

	return process && process->serial == jit->serial ? process : NULL;
}

void jit_watch_refresh(struct jit_watch *watch, struct watched_jit *jit)
{
	const struct process *process = process_of(jit, watch->host->processes);

	if (!jit->has_ended)
		jit_files_update(&jit->files, process, process ? jit->files.tid : 0,
				 watch->host->objects);
	jit->has_ended = !process;
}

/* Of those without holders, drops the ended, the idle, and those full of code that is long gone. */
static void end_batch(void *state)
{
	struct jit_watch *watch = state;
	uint64_t now_ns = clock_now_ns();
	AUTO_VEC vec_u64 dropped = { 0 };

	watch->batch++;
	intmap_for_each(slot, &watch->by_serial) {
		struct watched_jit *jit = intmap_slot_pointer(slot);

		if (!process_of(jit, watch->host->processes))
			jit_watch_refresh(watch, jit);
		if (!jit->holders &&
		    (jit->has_ended || jit->held_ns + MAX_IDLE_NS < now_ns ||
		     code_count(jit) > 2 * jit->first_code_count + GROWTH_IN_CODES))
			vec_push(&dropped, slot->key);
	}
	vec_for_each(serial, &dropped) {
		watched_jit_free(intmap_get_pointer(&watch->by_serial, *serial));
		intmap_remove(&watch->by_serial, *serial);
	}
}

const struct runtime jit_runtime = {
	.name = "jit",
	.title = "JIT",
	.open = open_watch,
	.close = close_watch,
	.end_batch = end_batch,
	.namer = &jit_namer,
};
