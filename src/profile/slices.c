#include "profile/slices.h"

void slices_deinit(struct slices *slices)
{
	pool_deinit(&slices->strings);
	pool_deinit(&slices->track_ids);
	vec_free(&slices->list);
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

static uint32_t copy_text(struct slices *to, const struct slices *from, uint32_t string)
{
	return pool_intern_text(&to->strings, slices_text(from, string));
}

uint32_t slices_copy_track(struct slices *to, const struct slices *from, uint32_t id)
{
	const struct track *track = slices_track(from, id);

	if (track->process)
		slices_copy_track(to, from, track->process);
	uint32_t copied = slices_intern_track(to, track->pid, track->tid);
	struct track *copy = slices_track(to, copied);

	copy->name = copy->name ?: copy_text(to, from, track->name);
	if (!copy->has_sort_index) {
		copy->sort_index = track->sort_index;
		copy->has_sort_index = track->has_sort_index;
	}
	return copied;
}

void slices_copy(struct slices *to, const struct slices *from, const struct slice *slice)
{
	struct slice copy = *slice;

	copy.track = slices_copy_track(to, from, slice->track);
	copy.name = copy_text(to, from, slice->name);
	copy.category = copy_text(to, from, slice->category);
	copy.arguments = copy_text(to, from, slice->arguments);
	vec_push(&to->list, copy);
}
