#include "profile/slices.h"

#include <sys/param.h>

#include "base/hash.h"

const struct text_field process_fields[] = {
	{ "name", offsetof(struct track, name) },
	{ "labels", offsetof(struct track, labels) },
	{ "rank", offsetof(struct track, rank) },
	{ "host", offsetof(struct track, host) },
	{ "device", offsetof(struct track, device) },
	{ "model", offsetof(struct track, model) },
	{ 0 },
};

const struct text_field link_fields[] = {
	{ "scope", offsetof(struct slice_link, scope) },
	{ "stack", offsetof(struct slice_link, stack) },
	{ "labels", offsetof(struct slice_link, labels) },
	{ 0 },
};

void slices_deinit(struct slices *slices)
{
	pool_deinit(&slices->strings);
	pool_deinit(&slices->track_ids);
	intmap_deinit(&slices->stand_ins);
	vec_free(&slices->list);
	vec_free(&slices->others);
	vec_free(&slices->links);
	vec_free(&slices->tracks);
}

uint32_t slices_intern_track(struct slices *slices, int64_t pid, int64_t tid)
{
	uint32_t process =
		tid == TRACK_OF_PROCESS ? 0 : slices_intern_track(slices, pid, TRACK_OF_PROCESS);
	int64_t key[] = { pid, tid };
	uint32_t id = pool_intern(&slices->track_ids, key, sizeof(key));

	if (id > slices->tracks.count)
		vec_push(&slices->tracks,
			 (struct track){ pid, tid, process ? tid : pid, .process = process });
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
	return string ? slices_string(to, slices_text(from, string)) : 0;
}

/* With the texts of `to`. */
static struct track translate(struct slices *to, const struct slices *from, uint32_t id)
{
	struct track track = *slices_track(from, id);

	for (const struct text_field *field = process_fields; field->key; field++)
		*text_field_in(&track, field) = copy_text(to, from, *text_field_in(&track, field));
	return track;
}

static void fill_in(struct slices *to, uint32_t id, const struct track *track)
{
	struct track *copy = slices_track(to, id);

	slices_note_origin(to, track);
	for (const struct text_field *field = process_fields; field->key; field++)
		*text_field_in(copy, field) =
			*text_field_in(copy, field) ?: *text_field_in(track, field);
	copy->own_id = track->own_id;
	if (!copy->has_sort_index) {
		copy->sort_index = track->sort_index;
		copy->has_sort_index = track->has_sort_index;
	}
}

uint32_t slices_copy_track(struct slices *to, const struct slices *from, uint32_t id)
{
	struct track track = translate(to, from, id);

	if (track.process)
		slices_copy_track(to, from, track.process);
	uint32_t copied = slices_intern_track(to, track.pid, track.tid);

	fill_in(to, copied, &track);
	return copied;
}

static uint32_t copy_link(struct slices *to, const struct slices *from, struct slice_link link)
{
	link.device = copy_text(to, from, link.device);
	link.group = copy_text(to, from, link.group);
	for (const struct text_field *field = link_fields; field->key; field++)
		*text_field_in(&link, field) = copy_text(to, from, *text_field_in(&link, field));
	return slices_add_link(to, link);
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
	copy.link = slice->link ? copy_link(to, from, *slices_link(from, slice)) : 0;
	copy.input = MIN(copy.input + first_input, MAX_SLICE_INPUT);
	to->next_input = MAX(to->next_input, copy.input + 1u);
	if (copy.is_other)
		vec_push(&to->others, copy);
	else
		vec_push(&to->list, copy);
}

void slices_copy(struct slices *to, const struct slices *from, const struct slice *slice)
{
	copy_onto(to, slices_copy_track(to, from, slice->track), 0, from, slice);
}

static bool may_share(const struct track *ours, const struct track *theirs)
{
	return (!ours->name || !theirs->name || ours->name == theirs->name) &&
	       ours->rank == theirs->rank && ours->host == theirs->host &&
	       ours->device == theirs->device;
}

/* `process` is the one that a thread has here. */
static uint32_t track_for(struct slices *slices, uint32_t process, const struct track *track)
{
	size_t before = slices->tracks.count;
	uint32_t id = intern_within(slices, process, process ? track->tid : track->pid);

	/* Without a rank, nothing tells whether two files' GPUs of one ordinal are the same. */
	if (id <= before && track->device && !track->rank)
		return slices_add_spare_track(slices, 0);
	if (id > before || may_share(slices_track(slices, id), track))
		return id;
	uint32_t identity[] = { id, track->name, track->rank, track->host, track->device };
	uint64_t key = hash_bytes(0, identity, sizeof(identity));

	if (!intmap_get(&slices->stand_ins, key))
		intmap_put(&slices->stand_ins, key, slices_add_spare_track(slices, process));
	return intmap_get(&slices->stand_ins, key);
}

void slices_merge(struct slices *to, const struct slices *from)
{
	AUTO_FREE uint32_t *ids = xcalloc(from->tracks.count + 1, sizeof(*ids));
	uint32_t input = to->next_input;

	for (uint32_t id = 1; id <= from->tracks.count; id++) {
		struct track track = translate(to, from, id);

		ids[id] = track_for(to, ids[track.process], &track);
		fill_in(to, ids[id], &track);
	}
	vec_for_each(slice, &from->list)
		copy_onto(to, ids[slice->track], input, from, slice);
	vec_for_each(event, &from->others)
		copy_onto(to, ids[event->track], input, from, event);
}

void slices_note_origin(struct slices *slices, const struct track *process)
{
	slices->has_hosts |= slices->host && process->host && process->host != slices->host;
	slices->has_ranks |= slices->rank && process->rank && process->rank != slices->rank;
	slices->host = slices->host ?: process->host;
	slices->rank = slices->rank ?: process->rank;
}

char *slices_process_name(const struct slices *slices, const struct track *process,
			  const char *labels)
{
	const char *name = slices_text(slices, process->name);
	const char *host = slices->has_hosts ? slices_text(slices, process->host) : "";
	const char *rank = slices->has_ranks ? slices_text(slices, process->rank) : "";
	AUTO_FREE char *start =
		*host ? xasprintf("%s on %s", *name ? name : "process", host) : xstrdup(name);
	AUTO_FREE char *more = xasprintf("%s%s%s%s", labels, *labels && *rank ? ", " : "",
					 *rank ? "rank " : "", rank);

	return *start && *more ? xasprintf("%s (%s)", start, more) : xstrdup(*start ? start : more);
}

char *slices_process_title(const struct slices *slices, const struct track *process)
{
	return slices_process_name(slices, process,
				   process->device ? slices_text(slices, process->labels) : "");
}

struct launch {
	uint64_t key; /* of its input and correlation */
	const struct slice *slice;
	bool is_unclear; /* several processes have that key */
};

typedef VEC(struct launch) launch_list;

static struct launch launch_for(const struct slices *slices, const struct slice *slice)
{
	return (struct launch){ slices_link(slices, slice)->correlation ^ (uint64_t)slice->input
										  << 40,
				.slice = slice };
}

static int compare_launches(const void *left, const void *right)
{
	const struct launch *a = left, *b = right;

	return ORDER(a->key, b->key) ?: ORDER(a->slice->start_ns, b->slice->start_ns);
}

/* Ids wrap around, and a driver's call has that of the runtime's call around it: the last counts.
 */
static const struct launch *seek_launch(const launch_list *launches, struct launch wanted)
{
	size_t low = 0, high = launches->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (compare_launches(&launches->items[middle], &wanted) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	low -= low && launches->items[low - 1].key == wanted.key;
	return low < launches->count && launches->items[low].key == wanted.key
		       ? &launches->items[low]
		       : NULL;
}

static void mark_unclear(const struct slices *slices, launch_list *launches)
{
	struct launch *all = launches->items;

	for (size_t first = 0, end = 0; first < launches->count; first = end) {
		bool is_unclear = false;

		for (; end < launches->count && all[end].key == all[first].key; end++)
			is_unclear |= slices_process(slices, all[end].slice) !=
				      slices_process(slices, all[first].slice);
		for (size_t i = first; i < end; i++)
			all[i].is_unclear = is_unclear;
	}
}

const struct slice **slices_find_launches(const struct slices *slices, size_t *unclear)
{
	const struct slice **found = xcalloc(slices->links.count + 1, sizeof(const struct slice *));
	AUTO_VEC launch_list launches = { 0 };

	vec_for_each(slice, &slices->list)
		if (slice->role == SLICE_LAUNCH)
			vec_push(&launches, launch_for(slices, slice));
	vec_sort(&launches, compare_launches);
	mark_unclear(slices, &launches);
	vec_for_each(slice, &slices->list) {
		const struct launch *launch =
			slice->role == SLICE_OPERATION
				? seek_launch(&launches, launch_for(slices, slice))
				: NULL;

		if (launch && launch->is_unclear)
			++*unclear;
		else if (launch)
			found[slice->link] = launch->slice;
	}
	return found;
}
