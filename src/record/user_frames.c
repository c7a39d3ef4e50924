#include "record/user_frames.h"

#include "analysis/top.h"
#include "base/file.h"
#include "symbol/symbolizer.h"

#define PAGE_MASK UINT64_C(4095)
#define ANONYMOUS_PATH "[anon]"

void user_frames_deinit(struct user_frames *frames)
{
	vec_for_each(entry, &frames->by_object_id)
		intmap_deinit(&entry->locations);
	vec_for_each(frame, &frames->opaque)
		free(frame->problem);
	vec_free(&frames->by_object_id);
	vec_free(&frames->opaque);
	intmap_deinit(&frames->opaque_locations);
}

static struct object_frames *entry_of(struct user_frames *frames, const struct object *object)
{
	vec_extend_to(&frames->by_object_id, object->id + 1);
	frames->by_object_id.items[object->id].object = object;
	return &frames->by_object_id.items[object->id];
}

uint32_t user_frames_in_object(struct user_frames *frames, const struct object *object,
			       uint64_t elf_vaddr)
{
	struct intmap *locations = &entry_of(frames, object)->locations;
	uint32_t location = intmap_get(locations, elf_vaddr);

	if (!location) {
		location = profile_add_location(frames->profile, (struct location){ 0 });
		intmap_put(locations, elf_vaddr, location);
	}
	return location;
}

uint32_t user_frames_opaque(struct user_frames *frames, const struct backing *backing)
{
	bool is_anonymous = backing->kind == BACKING_ANONYMOUS;
	AUTO_FREE char *path = object_path_undeleted(is_anonymous ? ANONYMOUS_PATH : backing->path);
	struct opaque_frame frame = { .path = profile_string(frames->profile, path) };

	frame.location = intmap_get(&frames->opaque_locations, frame.path);
	if (frame.location)
		return frame.location;
	AUTO_FREE char *name = xasprintf("[%s]", is_anonymous ? "anonymous code" : path_base(path));

	frame.location = profile_add_location(
		frames->profile,
		(struct location){ .kind = is_anonymous ? FRAME_JIT : FRAME_NATIVE });
	frame.problem = xstrdup(is_anonymous ? "code made at run time has no symbols" :
					       backing->problem ?: "this part of it holds no code");
	profile_set_name(frames->profile, frame.location, name, name);
	vec_push(&frames->opaque, frame);
	intmap_put(&frames->opaque_locations, frame.path, frame.location);
	return frame.location;
}

void user_frames_count_executable(struct user_frames *frames, const struct object *object)
{
	entry_of(frames, object)->samples_as_executable++;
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
			.start = base + (segment->elf_vaddr & ~PAGE_MASK),
			.limit = base +
				 ((segment->elf_vaddr + segment->size + PAGE_MASK) & ~PAGE_MASK),
			.file_offset = segment->file_offset & ~PAGE_MASK,
			.has_functions = true,
		};

		if (!segment->executable)
			continue;
		/* Segments that share a page make one mapping, since no two may overlap. */
		struct mapping *last = previous ? profile_mapping(profile, previous) : NULL;

		if (last && mapping.start >= last->start && mapping.start < last->limit) {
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

static struct symbol_job place_object(struct profile *profile, const struct object_frames *entry,
				      struct unwind_cache *unwind, struct bases *bases)
{
	const struct object *object = entry->object;
	uint64_t base = take_base(bases, object);
	AUTO_FREE uint32_t *mappings = add_mappings(profile, object, base);
	struct unwind_info *info = unwind_cache_get(unwind, object);
	struct symbol_job job = { .object = object };

	intmap_for_each(slot, &entry->locations) {
		struct location *location = profile_location(profile, slot->value);
		struct query query = { slot->key, unwind_info_function_start(info, slot->key) };

		location->address = base + slot->key;
		location->mapping =
			mappings[object_code_at(object, slot->key) - object->segments.items];
		vec_push(&job.sites,
			 (struct symbol_site){ .query = query, .location = slot->value });
	}
	unwind_cache_trim(unwind);
	return job;
}

static const struct object_frames *main_entry(struct user_frames *frames)
{
	const struct object_frames *busiest = NULL;

	if (frames->main_executable)
		return entry_of(frames, frames->main_executable);
	vec_for_each(entry, &frames->by_object_id)
		if (entry->samples_as_executable > (busiest ? busiest->samples_as_executable : 0))
			busiest = entry;
	return busiest;
}

static void note_job(struct symbol_job *job, const int64_t *self, object_notes *notes)
{
	struct object_note note = { .problem = TAKE(job->problem) };
	size_t unnamed = 0;

	vec_for_each(site, &job->sites) {
		unnamed += !site->is_named;
		note.unnamed_samples += site->is_named ? 0 : self[site->location];
	}
	/* Nobody can get more names for the vdso's inner functions. */
	if (!note.problem && (!unnamed || job->object->path[0] == '['))
		return;
	note.path = xstrdup(job->object->path);
	note.build_id = xstrdup(job->object->build_id);
	vec_push(notes, note);
}

static void place_opaque(struct profile *profile, struct opaque_frame *frame, const int64_t *self,
			 object_notes *notes)
{
	struct mapping mapping = { .file = frame->path, .has_functions = true };

	profile_location(profile, frame->location)->mapping = profile_add_mapping(profile, mapping);
	vec_push(notes,
		 (struct object_note){ xstrdup(profile_text(profile, frame->path)), xstrdup(""),
				       TAKE(frame->problem), self[frame->location] });
}

static int heaviest_first(const void *left, const void *right)
{
	const struct object_note *a = left, *b = right;

	return ORDER(b->unnamed_samples, a->unnamed_samples) ?: strcmp(a->path, b->path);
}

void user_frames_finish(struct user_frames *frames, struct unwind_cache *unwind,
			struct bases *bases, object_notes *notes)
{
	struct profile *profile = frames->profile;
	const struct object_frames *first = main_entry(frames);
	AUTO_FREE int64_t *self = top_self_by_location(profile, samples_index(0));
	AUTO_VEC VEC(struct symbol_job) jobs = { 0 };

	if (first)
		vec_push(&jobs, place_object(profile, first, unwind, bases));
	vec_for_each(entry, &frames->by_object_id)
		if (entry != first && entry->locations.count)
			vec_push(&jobs, place_object(profile, entry, unwind, bases));
	symbolize(profile, jobs.items, jobs.count);
	vec_for_each(job, &jobs) {
		note_job(job, self, notes);
		symbol_job_deinit(job);
	}
	vec_for_each(frame, &frames->opaque)
		place_opaque(profile, frame, self, notes);
	vec_sort(notes, heaviest_first);
}
