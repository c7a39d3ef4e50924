#include "perfdata/events.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/text.h"
#include "event/perf_record.h"
#include "event/perf_sample.h"
#include "event/queue.h"
#include "perfdata/container.h"
#include "perfdata/deferred.h"
#include "perfdata/simpleperf.h"
#include "symbol/kallsyms.h"

/* Some files have no rounds. Past this, what came first is taken to be complete. */
#define MAX_WAITING_BYTES ((size_t)256 << 20)

/* Each fork copies its parent's mappings, so a small file could make billions of them. */
#define MAX_MAPPINGS 50000000

/* The kernel's usual limit for a process. Further ones replace others. */
#define MAX_MAPPINGS_OF_PROCESS 65530

struct player {
	struct perf_facts *facts;
	event_handler *handler;
	void *context;
	int fd;

	struct deferred_chains deferred;
	bool has_read_deferred;

	struct perf_sample sample;
	struct intmap totals; /* by an event's id: its last reading, plus 1 */
	struct event_queue queue;
	uint64_t latest_ns, settled_ns;

	struct intmap names;	 /* by tid, in the facts' texts */
	struct intmap processes; /* by pid, of those that the handler knows: its mappings, plus 1 */
	uint64_t mappings;	 /* the sum of those */
};

static void player_deinit(struct player *player)
{
	deferred_chains_deinit(&player->deferred);
	perf_sample_deinit(&player->sample);
	event_queue_deinit(&player->queue);
	intmap_deinit(&player->totals);
	intmap_deinit(&player->names);
	intmap_deinit(&player->processes);
}

static void copy_name(const struct player *player, uint32_t tid, char name[COMM_SIZE + 1])
{
	uint32_t known = intmap_get(&player->names, tid);

	if (known || !tid)
		snprintf(name, COMM_SIZE + 1, "%s",
			 known ? pool_text(&player->facts->texts, known) : "swapper");
	else
		snprintf(name, COMM_SIZE + 1, ":%d", (int)tid);
}

static void put_or_remove(struct intmap *map, uint32_t key, uint64_t value)
{
	if (value)
		intmap_put(map, key, value);
	else
		intmap_remove(map, key);
}

/* `count` is its number of mappings, plus 1; 0 forgets the process. */
static void set_process(struct player *player, uint32_t pid, uint64_t count)
{
	player->mappings += count - intmap_get(&player->processes, pid);
	put_or_remove(&player->processes, pid, count);
}

/*
 * Counts a mapping. perf tells of running processes by their mappings alone, so the first one
 * introduces its process to the handler, and then this returns true.
 */
static bool count_mapping(struct player *player, const struct event *event)
{
	uint64_t count = intmap_get(&player->processes, event->pid);

	set_process(player, event->pid, (count ?: 1) + (count <= MAX_MAPPINGS_OF_PROCESS));
	if (count)
		return false;
	player->handler(player->context,
			&(struct event){ EVENT_PROCESS, event->time_ns, .pid = event->pid });
	return true;
}

/* As with --kernel-callchains. A kernel thread has no mappings, and lacks nothing. */
static bool lacks_user_frames(const struct player *player, const struct event *event)
{
	const struct perf_event_attr *attr =
		&player->facts->events.items[event->sample.stream].attr;

	return attr->exclude_callchain_user && !(attr->sample_type & PERF_SAMPLE_STACK_USER) &&
	       intmap_get(&player->processes, event->pid) > 1;
}

/* Exits are ignored: the file may lack some of a process's threads, and it would end too early. */
static void deliver(void *context, const struct event *queued)
{
	struct player *player = context;
	struct event event = *queued;

	if (player->mappings > MAX_MAPPINGS)
		return;
	switch (event.kind) {
	case EVENT_SAMPLE:
		copy_name(player, event.tid, event.sample.thread_name);
		copy_name(player, intmap_get(&player->names, event.pid) ? event.pid : event.tid,
			  event.sample.process_name);
		if (!event.sample.known_end && lacks_user_frames(player, &event))
			event.sample.known_end = STACK_NO_CHAIN;
		break;
	case EVENT_NAME:
	case EVENT_EXEC:
		put_or_remove(&player->names, event.tid,
			      pool_intern_text(&player->facts->texts, event.name));
		if (event.kind == EVENT_EXEC)
			set_process(player, event.pid, 1);
		break;
	case EVENT_FORK:
		put_or_remove(&player->names, event.tid,
			      intmap_get(&player->names, event.parent_tid));
		if (event.pid == event.parent_pid)
			return;
		set_process(player, event.pid, intmap_get(&player->processes, event.parent_pid));
		if (!intmap_get(&player->processes, event.pid))
			return;
		break;
	case EVENT_MAP:
		event.map.is_executable_file = count_mapping(player, &event);
		break;
	case EVENT_KERNEL_CODE:
		break;
	default:
		return;
	}
	player->handler(player->context, &event);
}

static void enqueue(struct player *player, const struct event *event)
{
	struct event_queue *queue = &player->queue;

	event_queue_add(queue, event);
	player->latest_ns = event->time_ns > player->latest_ns ? event->time_ns : player->latest_ns;
	while (queue->bytes > MAX_WAITING_BYTES)
		event_queue_deliver(queue, queue->entries.items[queue->entries.count / 2].time_ns,
				    deliver, player);
}

static uint64_t word_at(struct bytes record, size_t offset)
{
	return bytes_uint_at(record, offset, sizeof(uint64_t));
}

/* perf sees to it that all events of a file have their id in the same place. */
static const struct perf_event *event_of_sample(const struct perf_facts *facts, struct bytes record)
{
	uint64_t type = facts->events.items[0].attr.sample_type;
	size_t offset =
		type & PERF_SAMPLE_IDENTIFIER
			? 0
			: perf_fields_size(type, PERF_SAMPLE_IP | PERF_SAMPLE_TID |
							 PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR);

	return perf_facts_event(facts,
				type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)
					? word_at(record, sizeof(struct perf_event_header) + offset)
					: 0);
}

/* The time at the end of any other record of the kernel's, or 0. */
static uint64_t time_of_record(const struct perf_facts *facts, struct bytes record)
{
	const uint64_t after_id = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
	uint64_t type = facts->events.items[0].attr.sample_type, id = 0;

	if (type & PERF_SAMPLE_IDENTIFIER)
		id = word_at(record, record.size - sizeof(id));
	else if (type & PERF_SAMPLE_ID)
		id = word_at(record,
			     record.size - perf_fields_size(type, PERF_SAMPLE_ID | after_id));
	const struct perf_event_attr *attr = &perf_facts_event(facts, id)->attr;

	if (!attr->sample_id_all || !(attr->sample_type & PERF_SAMPLE_TIME))
		return 0;
	return word_at(record, record.size - perf_fields_size(attr->sample_type,
							      PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
								      after_id));
}

struct deferred_pass {
	struct perf_facts facts;
	struct deferred_chains *deferred;
};

static int take_deferred(void *context, struct bytes record,
			 __attribute__((unused)) struct error *err)
{
	struct deferred_pass *pass = context;
	uint32_t type = bytes_uint_at(record, 0, sizeof(type));

	if (type == PERF_RECORD_COMM || type == PERF_RECORD_DEFERRED_CHAIN)
		deferred_chains_add(pass->deferred, record, time_of_record(&pass->facts, record));
	return 0;
}

static struct bytes find_deferred(struct player *player)
{
	if (!player->has_read_deferred) {
		struct deferred_pass pass = { .deferred = &player->deferred };

		/* Damage is ignored here, since the main pass finds and reports it. */
		perf_data_read_records(player->fd, &pass.facts, take_deferred, &pass,
				       &(struct error){ 0 });
		perf_facts_deinit(&pass.facts);
		deferred_chains_finish(&player->deferred);
		player->has_read_deferred = true;
	}
	return deferred_chains_find(&player->deferred, player->sample.cookie,
				    &player->sample.event);
}

static bool decode_sample(struct player *player, struct bytes record)
{
	const struct perf_facts *facts = player->facts;
	const struct perf_event *source = event_of_sample(facts, record);
	struct perf_sample_format format = { &source->attr, facts->is_simpleperf,
					     !perf_facts_is_native(facts) };

	if (!perf_sample_decode(&player->sample, &format, record))
		return false;
	if (player->sample.cookie)
		perf_sample_set_deferred(&player->sample, find_deferred(player));
	player->sample.event.sample.stream = source - facts->events.items;
	return true;
}

/* A sample that reads its group stands for each member, by how much that has counted since. */
static void take_sample(struct player *player)
{
	struct perf_sample *sample = &player->sample;

	if (!sample->readings.count)
		enqueue(player, &sample->event);
	vec_for_each(reading, &sample->readings) {
		uint64_t before = (intmap_get(&player->totals, reading->id) ?: 1) - 1;

		intmap_put(&player->totals, reading->id, reading->total + 1 ?: 1);
		sample->event.sample.weight = reading->total - before;
		sample->event.sample.stream =
			perf_facts_event(player->facts, reading->id) - player->facts->events.items;
		if (reading->total > before)
			enqueue(player, &sample->event);
	}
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
		vec_push(&facts->modules,
			 (struct recorded_module){ map->start,
						   pool_intern_text(&facts->texts, map->path) });
	} else if (*symbol) {
		free(facts->kernel_symbol);
		facts->kernel_symbol = xstrdup(symbol);
		facts->kernel_start = map->file_offset;
	}
}

static void take_map(struct player *player, struct event *event, uint16_t misc)
{
	struct mapping_facts *map = &event->map;
	uint16_t mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;

	if (mode == PERF_RECORD_MISC_KERNEL) {
		take_kernel_map(player->facts, map);
		return;
	}
	if (player->facts->is_simpleperf && (map->protection & SIMPLEPERF_JIT_PROTECTION))
		map->file_offset = map->start;
	/* An interpreted Java method is sampled at its place in a dex file. */
	if (mode < PERF_RECORD_MISC_HYPERVISOR &&
	    ((map->protection & PROT_EXEC) || player->facts->is_simpleperf))
		enqueue(player, event);
}

static void take_other(struct player *player, struct event *event, uint16_t misc)
{
	if (event->kind == EVENT_MAP)
		take_map(player, event, misc);
	/* perf makes up a fork for each running process, and marks it with FORK_EXEC. */
	else if (event->kind == EVENT_NAME || event->kind == EVENT_EXEC ||
		 event->kind == EVENT_KERNEL_CODE ||
		 (event->kind == EVENT_FORK && !(misc & PERF_RECORD_MISC_FORK_EXEC)))
		enqueue(player, event);
}

static int take_record(void *context, struct bytes record, struct error *err)
{
	struct player *player = context;
	struct cursor c = cursor_at(record, 0);
	uint32_t type = cursor_u32(&c);
	uint16_t misc = cursor_u32(&c);
	struct event event;

	if (type == PERF_RECORD_SAMPLE) {
		if (!decode_sample(player, record))
			return error_set(err, -EBADMSG, "a sample is damaged");
		take_sample(player);
	} else if (type == PERF_RECORD_END_OF_ROUND) {
		event_queue_deliver(&player->queue, player->settled_ns, deliver, player);
		player->settled_ns = player->latest_ns;
	} else if (type == PERF_RECORD_LOST) {
		cursor_u64(&c); /* the event's id */
		player->facts->lost_records += cursor_u64(&c);
	} else if (type == PERF_RECORD_LOST_SAMPLES) {
		player->facts->lost_samples += cursor_u64(&c);
	} else if (perf_record_decode(record, &event)) {
		event.time_ns = time_of_record(player->facts, record);
		take_other(player, &event, misc);
	}
	return 0;
}

int perf_data_replay(int fd, struct perf_facts *facts, event_handler *handler, void *context,
		     struct error *err)
{
	SCOPED(player_deinit) struct player player = { facts, handler, context, .fd = fd };
	int rc = perf_data_read_records(fd, facts, take_record, &player, err);

	if (rc == 0)
		event_queue_deliver(&player.queue, UINT64_MAX, deliver, &player);
	if (rc == 0 && player.mappings > MAX_MAPPINGS)
		return error_set(err, -EFBIG, "its processes are over the limit of %d mappings",
				 MAX_MAPPINGS);
	return rc;
}
