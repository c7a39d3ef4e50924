#include "analysis/events.h"

static int64_t end_of(const struct slice *slice)
{
	return value_sum(slice->start_ns, slice->duration_ns);
}

/* Of two that start together, the outer one comes first. */
static int by_start(const void *left, const void *right)
{
	const struct slice *a = *(const struct slice *const *)left;
	const struct slice *b = *(const struct slice *const *)right;

	return ORDER(a->start_ns, b->start_ns) ?: ORDER(end_of(b), end_of(a)) ?: ORDER(a, b);
}

static int by_end(const void *left, const void *right)
{
	const struct slice *a = *(const struct slice *const *)left;
	const struct slice *b = *(const struct slice *const *)right;

	return ORDER(end_of(a), end_of(b)) ?: by_start(left, right);
}

static int by_ids(const void *left, const void *right)
{
	const struct track *a = *(const struct track *const *)left;
	const struct track *b = *(const struct track *const *)right;

	return ORDER(a->pid, b->pid) ?: ORDER(a->tid, b->tid);
}

int events_build(const struct profile *profile, const struct filter *filter, enum event_order order,
		 struct event_list *list, struct error *err)
{
	SCOPED(matcher_deinit) struct matcher matcher;
	int rc = matcher_init(&matcher, profile, filter, err);

	if (rc < 0)
		return rc;
	*list = (struct event_list){ &profile->slices, .timeline = matcher.timeline };
	vec_for_each(slice, &profile->slices.list)
		if (matcher_takes_slice(&matcher, slice))
			vec_push(&list->slices, slice);
	for (uint32_t id = 1; id <= profile->slices.tracks.count; id++)
		if (matcher_takes_track(&matcher, id))
			vec_push(&list->tracks, slices_track(&profile->slices, id));
	vec_sort(&list->slices, order == EVENTS_BY_END ? by_end : by_start);
	vec_sort(&list->tracks, by_ids);
	return 0;
}

void events_deinit(struct event_list *list)
{
	vec_free(&list->slices);
	vec_free(&list->tracks);
}

static const char *track_name(const struct event_list *list, const struct track *track)
{
	return track->name ? slices_text(list->source, track->name) : "Unknown";
}

static void write_processes(const struct event_list *list, struct json *json)
{
	const struct track *const *tracks = list->tracks.items;

	for (size_t i = 0; i < list->tracks.count;) {
		AUTO_FREE char *title = slices_process_title(list->source, tracks[i]);

		json_begin_object(json, NULL);
		json_integer(json, "pid", tracks[i]->pid);
		json_text(json, "name", *title ? title : track_name(list, tracks[i]));
		json_begin_array(json, "threads");
		while (++i < list->tracks.count && tracks[i]->process) {
			json_begin_object(json, NULL);
			json_integer(json, "tid", tracks[i]->tid);
			json_text(json, "name", track_name(list, tracks[i]));
			json_end_object(json);
		}
		json_end_array(json);
		json_end_object(json);
	}
}

void events_write_json(const struct event_list *list, size_t max_rows, FILE *to)
{
	SCOPED(json_deinit) struct json json;

	json_init(&json, to, false);
	json_begin_object(&json, NULL);
	json_begin_array(&json, "events");
	for (size_t i = 0; i < list->slices.count && i < max_rows; i++) {
		const struct slice *slice = list->slices.items[i];
		const struct track *track = slices_track(list->source, slice->track);

		json_begin_object(&json, NULL);
		json_text(&json, "name", slices_text(list->source, slice->name));
		json_integer(&json, "pid", track->pid);
		json_integer(&json, "tid", track->tid);
		json_thousandths(&json, "start_us",
				 timeline_offset(&list->timeline, slice->start_ns));
		json_thousandths(&json, "duration_us", slice->duration_ns);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_begin_array(&json, "processes");
	write_processes(list, &json);
	json_end_array(&json);
	json_end_object(&json);
}
