#include "profile/slices.h"

void slices_deinit(struct slices *slices)
{
	pool_deinit(&slices->strings);
	pool_deinit(&slices->track_ids);
	intmap_deinit(&slices->stand_ins);
	vec_free(&slices->list);
	vec_free(&slices->others);
	vec_free(&slices->tracks);
}

uint32_t slices_intern_track(struct slices *slices, int64_t pid, int64_t tid)
{
	uint32_t process =
		tid == TRACK_OF_PROCESS ? 0 : slices_intern_track(slices, pid, TRACK_OF_PROCESS);
	int64_t key[] = { pid, tid };
	uint32_t id = pool_intern(&slices->track_ids, key, sizeof(key));

	if (id > slices->tracks.count)
		vec_push(&slices->tracks, (struct track){ pid, tid, .process = process });
	return id;
}

/* `id` is a tid of this process, or with 0 a pid. */
static uint32_t intern_within(struct slices *slices, uint32_t process, int64_t id)
{
	return process ? slices_intern_track(slices, slices_track(slices, process)->pid, id)
		       : slices_intern_track(slices, id, TRACK_OF_PROCESS);
}

uint32_t slices_add_spare_track(struct slices *slices, uint32_t process)
{
	size_t before = slices->tracks.count;

	while (slices->tracks.count == before)
		intern_within(slices, process, (int64_t)FIRST_SPARE_ID + slices->spare_ids++);
	return slices->tracks.count;
}

static uint32_t copy_text(struct slices *to, const struct slices *from, uint32_t string)
{
	return pool_intern_text(&to->strings, slices_text(from, string));
}

static void fill_in(struct track *copy, const struct track *track, uint32_t name)
{
	copy->name = copy->name ?: name;
	if (!copy->has_sort_index) {
		copy->sort_index = track->sort_index;
		copy->has_sort_index = track->has_sort_index;
	}
}

uint32_t slices_copy_track(struct slices *to, const struct slices *from, uint32_t id)
{
	const struct track *track = slices_track(from, id);

	if (track->process)
		slices_copy_track(to, from, track->process);
	uint32_t copied = slices_intern_track(to, track->pid, track->tid);

	fill_in(slices_track(to, copied), track, copy_text(to, from, track->name));
	return copied;
}

static void copy_onto(struct slices *to, uint32_t track, uint32_t first_input,
		      const struct slices *from, const struct slice *slice)
{
	struct slice copy = *slice;

	copy.track = track;
	copy.name = copy_text(to, from, slice->name);
	copy.category = copy_text(to, from, slice->category);
	copy.arguments = copy_text(to, from, slice->arguments);
	copy.members = copy_text(to, from, slice->members);
	copy.flow = copy_text(to, from, slice->flow);
	copy.input += first_input;
	if (copy.flow && copy.input >= to->next_input)
		to->next_input = copy.input + 1;
	if (copy.is_other)
		vec_push(&to->others, copy);
	else
		vec_push(&to->list, copy);
}

void slices_copy(struct slices *to, const struct slices *from, const struct slice *slice)
{
	copy_onto(to, slices_copy_track(to, from, slice->track), 0, from, slice);
}

/* The track itself, unless it has another name. */
static uint32_t track_for_name(struct slices *slices, uint32_t id, uint32_t name)
{
	struct track track = *slices_track(slices, id);
	uint64_t key = (uint64_t)id << 32 | name;

	if (!name || !track.name || track.name == name)
		return id;
	if (!intmap_get(&slices->stand_ins, key))
		intmap_put(&slices->stand_ins, key, slices_add_spare_track(slices, track.process));
	return intmap_get(&slices->stand_ins, key);
}

void slices_merge(struct slices *to, const struct slices *from)
{
	AUTO_FREE uint32_t *ids = xcalloc(from->tracks.count + 1, sizeof(*ids));
	uint32_t input = to->next_input;

	for (uint32_t id = 1; id <= from->tracks.count; id++) {
		const struct track *track = slices_track(from, id);
		uint32_t name = copy_text(to, from, track->name);
		uint32_t wanted = intern_within(to, ids[track->process],
						track->process ? track->tid : track->pid);

		ids[id] = track_for_name(to, wanted, name);
		fill_in(slices_track(to, ids[id]), track, name);
	}
	vec_for_each(slice, &from->list)
		copy_onto(to, ids[slice->track], input, from, slice);
	vec_for_each(event, &from->others)
		copy_onto(to, ids[event->track], input, from, event);
}
