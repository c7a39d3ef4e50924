#include "process/moved_text.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "os/guarded.h"
#include "process/maps.h"

#define MAX_DISTANCE (UINT64_C(2) << 30)
#define PLACES_COMPARED 8
#define COMPARED_SIZE 256

/* Compares the memory with the file's code, since a JIT's region can lie next to a file too. */
static bool holds_segment(int memory_fd, const struct region *region, const struct object *object,
			  const struct segment *segment, uint64_t bias)
{
	uint64_t start = segment->elf_vaddr + bias, end = start + segment->size;

	start = start > region->start ? start : region->start;
	end = end < region->end ? end : region->end;
	if (!segment->executable || start >= end)
		return false;
	size_t size = end - start < COMPARED_SIZE ? end - start : COMPARED_SIZE;

	for (int i = 0; i < PLACES_COMPARED; i++) {
		uint64_t at = start + (end - start - size) / (PLACES_COMPARED - 1) * i;
		uint8_t in_memory[COMPARED_SIZE], in_file[COMPARED_SIZE];

		if (!file_read_at(memory_fd, in_memory, size, at) ||
		    object_read(object, at - bias, in_file, size) != size ||
		    memcmp(in_memory, in_file, size) != 0)
			return false;
	}
	return true;
}

/* The neighbour gives the object's bias. Its page can belong to two segments, so each is tried. */
static bool find_offset(int memory_fd, const struct region *region, const struct object *object,
			const struct mapping_facts *neighbour, uint64_t *file_offset)
{
	vec_for_each(known, &object->segments) {
		uint64_t bias = neighbour->start - segment_vaddr(known, neighbour->file_offset);

		if (neighbour->file_offset < (known->file_offset & -(uint64_t)getpagesize()) ||
		    neighbour->file_offset >= known->file_offset + known->size)
			continue;
		vec_for_each(segment, &object->segments) {
			if (holds_segment(memory_fd, region, object, segment, bias)) {
				*file_offset = segment_offset(segment, region->start - bias);
				return true;
			}
		}
	}
	return false;
}

/* The nearest mappings of files on both sides, of any protection. Paths point into `maps`. */
static void find_neighbours(char *maps, const struct region *region, struct mapping_facts found[2])
{
	struct maps_line line;

	while (!found[1].path && maps_next_line(&maps, &line)) {
		if (!line.facts.id.inode)
			continue;
		if (line.facts.end <= region->start &&
		    region->start - line.facts.end < MAX_DISTANCE)
			found[0] = line.facts;
		if (line.facts.start >= region->end &&
		    line.facts.start - region->end < MAX_DISTANCE)
			found[1] = line.facts;
	}
}

struct object *moved_text_find(const struct region *region, uint32_t pid, uint32_t tid,
			       struct object_store *store, uint64_t *file_offset)
{
	if (guarded_memory_is_locked(pid, tid))
		return NULL;
	AUTO_FREE char *memory_path = xasprintf("/proc/%u/mem", tid);
	AUTO_FREE char *maps = guarded_read_of_task(pid, tid, "maps");
	AUTO_CLOSE int memory_fd = open(memory_path, O_RDONLY | O_CLOEXEC);
	struct mapping_facts neighbours[2] = { 0 };

	find_neighbours(maps, region, neighbours);
	for (const struct mapping_facts *near = neighbours; near < neighbours + 2; near++) {
		struct object_request request = { near->path, near->id, near->start, near->end,
						  UINT64_MAX, pid,	.tid = tid };
		struct object *object;
		struct error err;

		if (near->path && object_store_open(store, &request, &object, &err) == 0 &&
		    find_offset(memory_fd, region, object, near, file_offset))
			return object;
	}
	return NULL;
}
