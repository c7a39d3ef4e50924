#include "event/perf_record.h"

#include <linux/perf_event.h>
#include <sys/mman.h>

static void read_task(struct cursor *c, enum event_kind kind, struct event *event)
{
	event->kind = kind;
	event->pid = cursor_u32(c);
	event->tid = cursor_u32(c);
}

/* Of MMAP2, which has either a file's numbers or its build id. */
static void read_file_identity(struct cursor *c, uint16_t misc, struct mapping_facts *map)
{
	struct cursor identity = cursor_at(cursor_take(c, 24), 0);

	if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		map->build_id = cursor_take(&identity, cursor_u32(&identity) & UINT8_MAX);
	} else {
		map->id.major = cursor_u32(&identity);
		map->id.minor = cursor_u32(&identity);
		map->id.inode = cursor_u64(&identity);
		map->id.generation = cursor_u64(&identity);
	}
	map->protection = cursor_u32(c);
	cursor_u32(c); /* the flags */
}

static void read_map(struct cursor *c, uint32_t type, uint16_t misc, struct event *event)
{
	struct mapping_facts *map = &event->map;

	read_task(c, EVENT_MAP, event);
	map->start = cursor_u64(c);
	map->end = map->start + cursor_u64(c);
	map->file_offset = cursor_u64(c);
	if (type == PERF_RECORD_MMAP2)
		read_file_identity(c, misc, map);
	/* Old versions of perf leave the protection at 0 in the records that they make up. */
	if (!map->protection && !(misc & PERF_RECORD_MISC_MMAP_DATA))
		map->protection = PROT_EXEC;
	map->path = cursor_text(c);
}

static void read_lifetime(struct cursor *c, enum event_kind kind, struct event *event)
{
	event->kind = kind;
	event->pid = cursor_u32(c);
	event->parent_pid = cursor_u32(c);
	event->tid = cursor_u32(c);
	event->parent_tid = cursor_u32(c);
}

static void read_kernel_code(struct cursor *c, struct event *event)
{
	event->kind = EVENT_KERNEL_CODE;
	event->kernel_code.start = cursor_u64(c);
	event->kernel_code.size = cursor_u32(c);
	cursor_uint(c, 2); /* its type */
	event->kernel_code.is_removed = cursor_uint(c, 2) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
	event->kernel_code.name = cursor_text(c);
}

bool perf_record_decode(struct bytes record, struct event *event)
{
	struct cursor c = cursor_at(record, 0), tail = cursor_at(record, record.size - 8);
	uint32_t type = cursor_u32(&c), misc = cursor_uint(&c, 2);

	cursor_uint(&c, 2); /* the size */
	memset(event, 0, sizeof(*event));
	event->time_ns = cursor_u64(&tail);
	switch (type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		read_map(&c, type, misc, event);
		break;
	case PERF_RECORD_COMM:
		read_task(&c, misc & PERF_RECORD_MISC_COMM_EXEC ? EVENT_EXEC : EVENT_NAME, event);
		snprintf(event->name, sizeof(event->name), "%s", cursor_text(&c));
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		read_lifetime(&c, type == PERF_RECORD_FORK ? EVENT_FORK : EVENT_EXIT, event);
		break;
	case PERF_RECORD_KSYMBOL:
		read_kernel_code(&c, event);
		return !c.failed;
	case PERF_RECORD_LOST:
		event->kind = EVENT_GAP;
		return !tail.failed;
	default:
		return false;
	}
	return !c.failed;
}
