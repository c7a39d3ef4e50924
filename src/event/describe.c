#include "event/describe.h"

#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#include "base/text.h"
#include "os/guarded.h"
#include "os/procfs.h"
#include "process/maps.h"

static char *link_of_task(uint32_t tid, const char *name)
{
	AUTO_FREE char *path = xasprintf("/proc/%u/%s", tid, name);
	char target[PATH_MAX];
	ssize_t length = readlink(path, target, sizeof(target));

	return xstrndup(target, length > 0 ? length : 0);
}

/* `maps` writes a newline as \012, and those four characters as they are. */
static char *exact_path(uint32_t tid, const struct mapping_facts *facts)
{
	AUTO_FREE char *name =
		xasprintf("map_files/%" PRIx64 "-%" PRIx64, facts->start, facts->end);

	return link_of_task(tid, name);
}

static void describe_mappings(struct event event, char *maps, struct event_queue *queue)
{
	AUTO_FREE char *executable = link_of_task(event.tid, "exe");
	AUTO_FREE char *root = link_of_task(event.tid, "root");
	size_t root_length = strlen(root);
	struct maps_line line;

	event.kind = EVENT_MAP;
	while (maps_next_line(&maps, &line)) {
		if (!line.is_executable)
			continue;
		AUTO_FREE char *exact =
			strchr(line.facts.path, '\n') ? exact_path(event.tid, &line.facts) : NULL;

		line.facts.path = exact && *exact ? exact : line.facts.path;
		event.map = line.facts;
		event.map.is_executable_file = !strcmp(line.facts.path, executable);
		/* These paths start from our root, and those of a chroot's task from its own. */
		if (text_starts_with(event.map.path, root) && event.map.path[root_length] == '/' &&
		    root_length > 1)
			event.map.path += root_length;
		event_queue_add(queue, &event);
	}
}

void describe_process(uint32_t pid, struct event_queue *queue)
{
	struct event event = { .kind = EVENT_PROCESS, .time_ns = clock_now_ns(), .pid = pid };
	AUTO_VEC vec_u32 tids = { 0 };
	AUTO_FREE char *maps = NULL;
	size_t alive = 0;

	procfs_list_threads(pid, &tids);
	/* A main thread that has ended is still listed, but has no mappings. */
	for (; alive < tids.count; alive++) {
		free(maps);
		maps = guarded_read_of_task(pid, tids.items[alive], "maps");
		if (maps && *maps)
			break;
	}
	if (alive == tids.count)
		return;
	event_queue_add(queue, &event);
	event.kind = EVENT_FORK;
	event.parent_pid = pid;
	for (size_t i = alive; i < tids.count; i++) {
		event.tid = tids.items[i];
		event_queue_add(queue, &event);
	}
	event.tid = tids.items[alive];
	describe_mappings(event, maps, queue);
}

static bool is_known(const struct process *process, const struct mapping_facts *facts,
		     uint64_t address)
{
	const struct region *region = process_region_at(process, address);

	return region && region->backing->id.inode == facts->id.inode &&
	       (!facts->id.inode ||
		region->file_offset - region->start == facts->file_offset - facts->start);
}

bool describe_confirms(const struct process *process, uint32_t tid)
{
	AUTO_FREE char *maps = guarded_read_of_task(process->pid, tid, "maps");
	bool is_confirmed = maps && *maps;
	struct maps_line line;

	/* No event tells of the vsyscall page, which lies among the kernel's addresses. */
	for (char *rest = maps; is_confirmed && maps_next_line(&rest, &line);)
		is_confirmed = !line.is_executable || line.facts.start > INT64_MAX ||
			       (is_known(process, &line.facts, line.facts.start) &&
				is_known(process, &line.facts, line.facts.end - 1));
	return is_confirmed;
}
