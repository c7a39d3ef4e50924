#include "record/user_frames.h"

#include "base/file.h"

#define LAUNCHER_RATIO 10

void user_frames_deinit(struct user_frames *frames)
{
	vec_for_each(entry, &frames->by_object_id)
		intmap_deinit(&entry->locations);
	vec_for_each(frame, &frames->unreadable)
		free(frame->problem);
	vec_free(&frames->by_object_id);
	vec_free(&frames->unreadable);
	intmap_deinit(&frames->unreadable_locations);
}

uint32_t user_frames_in_object(struct user_frames *frames, struct object *object,
			       uint64_t elf_vaddr)
{
	struct intmap *locations = &user_frames_of(frames, object)->locations;
	uint32_t location = intmap_get(locations, elf_vaddr);

	if (!location) {
		location = profile_add_location(frames->profile, (struct location){ 0 });
		intmap_put(locations, elf_vaddr, location);
	}
	return location;
}

uint32_t user_frames_unreadable(struct user_frames *frames, const char *path, const char *problem)
{
	struct unreadable_file file = { .path = profile_string(frames->profile, path) };

	file.location = intmap_get(&frames->unreadable_locations, file.path);
	if (file.location)
		return file.location;
	AUTO_FREE char *name = xasprintf("[%s]", path_base(path));

	file.location = profile_add_location(frames->profile, (struct location){ 0 });
	file.problem = xstrdup(problem);
	profile_set_name(frames->profile, file.location, name, name);
	vec_push(&frames->unreadable, file);
	intmap_put(&frames->unreadable_locations, file.path, file.location);
	return file.location;
}

static uint64_t take_base(struct bases *bases, const struct object *object)
{
	uint64_t start = UINT64_MAX, end = 0;

	vec_for_each(segment, &object->segments) {
		if (!segment->executable)
			continue;
		start = segment->elf_vaddr < start ? segment->elf_vaddr : start;
		end = segment->elf_vaddr + segment->size > end ? segment->elf_vaddr + segment->size
							       : end;
	}
	return bases_take(bases, object->identity, start, end);
}

/* Gives each executable segment a mapping, and returns their ids by segment. */
static uint32_t *add_mappings(struct profile *profile, const struct object *object, uint64_t base)
{
	uint32_t *ids = xcalloc(object->segments.count, sizeof(*ids)), previous = 0;

	for (size_t i = 0; i < object->segments.count; i++) {
		const struct segment *segment = &object->segments.items[i];
		struct mapping mapping = {
			.start = base + (segment->elf_vaddr & ~MAPPING_PAGE_MASK),
			.limit = base + ((segment->elf_vaddr + segment->size + MAPPING_PAGE_MASK) &
					 ~MAPPING_PAGE_MASK),
			.file_offset = segment->file_offset & ~MAPPING_PAGE_MASK,
		};

		if (!segment->executable)
			continue;
		/* Segments that share a page make one mapping, since no two may overlap. */
		struct mapping *last = previous ? profile_mapping(profile, previous) : NULL;

		if (last && mapping.start >= last->start && mapping.start < last->limit &&
		    mapping.start - last->start == mapping.file_offset - last->file_offset) {
			last->limit = mapping.limit > last->limit ? mapping.limit : last->limit;
			ids[i] = previous;
			continue;
		}
		mapping.file = profile_string(profile, object->path);
		mapping.build_id = profile_string(profile, object->build_id);
		ids[i] = previous = profile_add_mapping(profile, mapping);
	}
	return ids;
}

static void place_object(struct recording *recording, const struct object_frames *entry,
			 struct bases *bases)
{
	struct profile *profile = recording->profile;
	struct object *object = entry->object;
	uint64_t base = take_base(bases, object);
	AUTO_FREE uint32_t *mappings = add_mappings(profile, object, base);

	for (size_t i = 0; i < object->segments.count; i++)
		if (mappings[i])
			binaries_set(&recording->binaries, mappings[i], object);
	intmap_for_each(slot, &entry->locations) {
		struct location *location = profile_location(profile, slot->value);

		location->address = base + slot->key;
		location->mapping =
			mappings[object_code_at(object, slot->key) - object->segments.items];
	}
}

/* A launcher, such as a shell or make, gives way to the program that does the work. */
static const struct object_frames *main_entry(struct user_frames *frames)
{
	const struct object_frames *busiest = NULL;
	const struct object_frames *named =
		frames->main_executable ? user_frames_of(frames, frames->main_executable) : NULL;

	vec_for_each(entry, &frames->by_object_id)
		if (entry->samples_as_executable > (busiest ? busiest->samples_as_executable : 0))
			busiest = entry;
	if (named && busiest &&
	    busiest->samples_as_executable > LAUNCHER_RATIO * named->samples_as_executable)
		return busiest;
	return named ?: busiest;
}

void user_frames_finish(struct user_frames *frames, struct bases *bases,
			struct recording *recording)
{
	struct profile *profile = frames->profile;
	const struct object_frames *first = main_entry(frames);
	AUTO_FREE int64_t *self = object_notes_self(profile);

	if (first)
		place_object(recording, first, bases);
	/* A host's busiest changes, and pprof would add up two that it merges at one address. */
	if (frames->main_executable)
		binaries_mark_executable(&recording->binaries, profile);
	vec_for_each(entry, &frames->by_object_id)
		if (entry != first && entry->locations.count)
			place_object(recording, entry, bases);
	vec_for_each(file, &frames->unreadable) {
		profile_location(profile, file->location)->mapping = profile_add_mapping(
			profile, (struct mapping){ .file = file->path, .has_functions = true });
		object_notes_add(&recording->notes, profile_text(profile, file->path),
				 file->problem, self[file->location]);
	}
}
