#include "source/perf_data.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/text.h"
#include "source/perf_file.h"
#include "source/perf_record.h"
#include "source/perf_sample.h"
#include "source/simpleperf.h"
#include "symbol/kallsyms.h"

/* Some files have no rounds. Past this, what came first is taken to be complete. */
#define MAX_WAITING_BYTES ((size_t)256 << 20)

/* Each fork copies its parent's, so a small file could ask for billions. */
#define MAX_MAPPINGS 50000000

/* The kernel's usual limit for a process. Further ones replace others. */
#define MAX_MAPPINGS_OF_PROCESS 65530

struct replay {
	struct perf_facts *facts;
	event_handler *handler;
	void *context;

	struct perf_sample sample;
	struct intmap totals; /* by an event's id: its last reading, plus 1 */
	struct event_queue queue;
	uint64_t latest_ns, settled_ns;

	struct intmap names;	 /* by tid, in the facts' texts */
	struct intmap processes; /* by pid, of those that the handler knows: its mappings, plus 1 */
	uint64_t mappings;	 /* the sum of those */
};

static void replay_deinit(struct replay *replay)
{
	perf_sample_deinit(&replay->sample);
	event_queue_deinit(&replay->queue);
	intmap_deinit(&replay->totals);
	intmap_deinit(&replay->names);
	intmap_deinit(&replay->processes);
}

static void copy_name(const struct replay *replay, uint32_t tid, char name[COMM_SIZE + 1])
{
	uint32_t known = intmap_get(&replay->names, tid);

	if (known || !tid)
		snprintf(name, COMM_SIZE + 1, "%s",
			 known ? pool_text(&replay->facts->texts, known) : "swapper");
	else
		snprintf(name, COMM_SIZE + 1, ":%d", (int)tid);
}

/* 0 forgets it. */
static void set_process(struct replay *replay, uint32_t pid, uint64_t count)
{
	replay->mappings += count - intmap_get(&replay->processes, pid);
	if (count)
		intmap_put(&replay->processes, pid, count);
	else
		intmap_remove(&replay->processes, pid);
}

/* Returns whether it was new. perf tells of running processes by their mappings alone. */
static bool introduce(struct replay *replay, const struct event *event)
{
	uint64_t count = intmap_get(&replay->processes, event->pid);

	set_process(replay, event->pid, (count ?: 1) + (count <= MAX_MAPPINGS_OF_PROCESS));
	if (count)
		return false;
	replay->handler(replay->context,
			&(struct event){ EVENT_PROCESS, event->time_ns, .pid = event->pid });
	return true;
}

static void set_name(struct replay *replay, uint32_t tid, uint32_t name)
{
	if (name)
		intmap_put(&replay->names, tid, name);
	else
		intmap_remove(&replay->names, tid);
}

/* Exits are left out: with only some of its threads told of, a process would end too early. */
static void deliver(void *context, const struct event *queued)
{
	struct replay *replay = context;
	struct event event = *queued;

	if (replay->mappings > MAX_MAPPINGS)
		return;
	switch (event.kind) {
	case EVENT_SAMPLE:
		copy_name(replay, event.tid, event.sample.thread_name);
		copy_name(replay, intmap_get(&replay->names, event.pid) ? event.pid : event.tid,
			  event.sample.process_name);
		break;
	case EVENT_NAME:
	case EVENT_EXEC:
		set_name(replay, event.tid, pool_intern_text(&replay->facts->texts, event.name));
		if (event.kind == EVENT_EXEC)
			set_process(replay, event.pid, 1);
		break;
	case EVENT_FORK:
		set_name(replay, event.tid, intmap_get(&replay->names, event.parent_tid));
		if (event.pid == event.parent_pid)
			return;
		set_process(replay, event.pid, intmap_get(&replay->processes, event.parent_pid));
		if (!intmap_get(&replay->processes, event.pid))
			return;
		break;
	case EVENT_MAP:
		event.map.is_executable_file = introduce(replay, &event);
		break;
	default:
		return;
	}
	replay->handler(replay->context, &event);
}

static void enqueue(struct replay *replay, const struct event *event)
{
	struct event_queue *queue = &replay->queue;

	event_queue_add(queue, event);
	replay->latest_ns = event->time_ns > replay->latest_ns ? event->time_ns : replay->latest_ns;
	while (queue->bytes > MAX_WAITING_BYTES)
		event_queue_deliver(queue, queue->entries.items[queue->entries.count / 2].time_ns,
				    deliver, replay);
}

/* A sample that reads its group stands for each member, by how much that has counted since. */
static void take_sample(struct replay *replay)
{
	struct perf_sample *sample = &replay->sample;

	if (!sample->readings.count)
		enqueue(replay, &sample->event);
	vec_for_each(reading, &sample->readings) {
		uint64_t before = (intmap_get(&replay->totals, reading->id) ?: 1) - 1;

		intmap_put(&replay->totals, reading->id, reading->total + 1 ?: 1);
		sample->event.sample.weight = reading->total - before;
		sample->event.sample.counter =
			perf_facts_event(replay->facts, reading->id) - replay->facts->events.items;
		if (reading->total > before)
			enqueue(replay, &sample->event);
	}
}

static void add_stretch(struct perf_facts *facts, struct kernel_stretch stretch, const char *name)
{
	stretch.name = pool_intern_text(&facts->texts, name);
	vec_push(&facts->kernel_stretches, stretch);
}

/* The kernel's own mapping is named after a symbol, whose address it has for a file offset. */
static void take_kernel_map(struct perf_facts *facts, const struct mapping_facts *map)
{
	bool is_kernel = text_starts_with(map->path, KERNEL_MAPPING_NAME);
	const char *symbol = is_kernel ? map->path + strlen(KERNEL_MAPPING_NAME) : "";

	if (map->build_id.size)
		perf_facts_set_build_id(facts, is_kernel ? KERNEL_MAPPING_NAME : map->path,
					map->build_id);
	if (!is_kernel) {
		add_stretch(facts,
			    (struct kernel_stretch){ map->start, map->end - map->start, 0, false },
			    map->path);
	} else if (*symbol) {
		free(facts->kernel_symbol);
		facts->kernel_symbol = xstrdup(symbol);
		facts->kernel_start = map->file_offset;
	}
}

static void take_map(struct replay *replay, struct event *event, uint16_t misc)
{
	struct mapping_facts *map = &event->map;
	uint16_t mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;

	if (mode == PERF_RECORD_MISC_KERNEL) {
		take_kernel_map(replay->facts, map);
		return;
	}
	if (replay->facts->is_simpleperf && (map->protection & SIMPLEPERF_JIT_PROTECTION))
		map->file_offset = map->start;
	/* An interpreted Java method is sampled at its place in a dex file. */
	if (mode < PERF_RECORD_MISC_HYPERVISOR &&
	    ((map->protection & PROT_EXEC) || replay->facts->is_simpleperf))
		enqueue(replay, event);
}

static void take_other(struct replay *replay, struct event *event, uint16_t misc)
{
	const struct kernel_code_event *code = &event->kernel_code;

	if (event->kind == EVENT_MAP)
		take_map(replay, event, misc);
	else if (event->kind == EVENT_KERNEL_CODE && !code->is_removed)
		add_stretch(replay->facts,
			    (struct kernel_stretch){ code->start, code->size, 0, true },
			    code->name);
	/* The forks that perf makes up for running processes are none. */
	else if (event->kind == EVENT_NAME || event->kind == EVENT_EXEC ||
		 (event->kind == EVENT_FORK && !(misc & PERF_RECORD_MISC_FORK_EXEC)))
		enqueue(replay, event);
}

static int take_record(void *context, struct bytes record, struct error *err)
{
	struct replay *replay = context;
	struct cursor c = cursor_at(record, 0);
	uint32_t type = cursor_u32(&c);
	uint16_t misc = cursor_u32(&c);
	struct event event;

	if (type == PERF_RECORD_SAMPLE) {
		if (!perf_sample_decode(&replay->sample, replay->facts, record))
			return error_set(err, -EBADMSG, "a sample is damaged");
		take_sample(replay);
	} else if (type == PERF_RECORD_END_OF_ROUND) {
		event_queue_deliver(&replay->queue, replay->settled_ns, deliver, replay);
		replay->settled_ns = replay->latest_ns;
	} else if (type == PERF_RECORD_LOST) {
		cursor_u64(&c);
		replay->facts->lost_records += cursor_u64(&c);
	} else if (type == PERF_RECORD_LOST_SAMPLES) {
		replay->facts->lost_samples += cursor_u64(&c);
	} else if (perf_record_decode(record, &event)) {
		event.time_ns = perf_record_time(replay->facts, record);
		take_other(replay, &event, misc);
	}
	return 0;
}

int perf_data_replay(int fd, struct perf_facts *facts, event_handler *handler, void *context,
		     struct error *err)
{
	SCOPED(replay_deinit) struct replay replay = { facts, handler, .context = context };
	int rc = perf_file_read(fd, facts, take_record, &replay, err);

	if (rc == 0)
		event_queue_deliver(&replay.queue, UINT64_MAX, deliver, &replay);
	if (rc == 0 && replay.mappings > MAX_MAPPINGS)
		return error_set(err, -EFBIG, "its processes are over the limit of %d mappings",
				 MAX_MAPPINGS);
	return rc;
}
