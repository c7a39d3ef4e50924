#include "format/trace.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

#include "base/parse.h"
#include "format/cpuprofile.h"
#include "format/head.h"
#include "format/kineto.h"
#include "format/speedscope.h"
#include "format/tensorboard.h"
#include "profile/timeline.h"

/* How far back among the open slices an E event looks for its B. */
#define MAX_INTERLEAVED 256

/* How far into the arguments of a B its E looks for its own. */
#define MAX_SEARCHED 4096

/* A B or E event: the beginning or the end of a slice. */
struct edge {
	struct slice slice; /* an E has a track only if its arguments name one */
	int64_t pid, tid;
	uint32_t order;
	uint32_t more_arguments; /* of an E: JSON members, each after a newline */
	bool is_end, is_paired;
};

struct embedded_profile {
	struct v8_profile v8;
	int64_t pid, tid;
};

/* An entry of the top-level "samples" array. */
struct listed_sample {
	int64_t time_ns, pid, tid, cpu, weight;
	uint32_t frame;
};

struct reader {
	struct import *import;
	struct slices *slices;
	size_t event_count, unfinished;
	bool has_base, has_phases;
	int64_t base_ns, first_ns, last_ns;
	int64_t first_nonzero_ns;
	struct pool named_ids, frame_ids, profile_ids;
	struct intmap texts; /* of links, by their ids in the file */
	VEC(struct edge) edges;
	VEC(struct embedded_profile) profiles; /* by their id in `profile_ids`, less one */
	VEC(struct listed_sample) samples;
	FILE *scratch;
	char *scratch_text;
	size_t scratch_size;
};

static void reader_deinit(struct reader *reader)
{
	pool_deinit(&reader->named_ids);
	pool_deinit(&reader->frame_ids);
	pool_deinit(&reader->profile_ids);
	intmap_deinit(&reader->texts);
	vec_free(&reader->edges);
	vec_for_each(profile, &reader->profiles)
		v8_profile_deinit(&profile->v8);
	vec_free(&reader->profiles);
	vec_free(&reader->samples);
	fclose(reader->scratch);
	free(reader->scratch_text);
}

static uint32_t intern(struct reader *reader, struct json_ref text)
{
	return slices_string(reader->slices, json_as_text(text));
}

static int64_t id_of(struct reader *reader, struct json_ref id, int64_t missing)
{
	int64_t number;

	if (json_as_fixed(id, 0, &number))
		return number;
	if (!*json_as_text(id))
		return missing;
	return FIRST_NAMED_ID + pool_intern_text(&reader->named_ids, json_as_text(id));
}

static uint32_t intern_track(struct reader *reader, int64_t pid, int64_t tid)
{
	uint32_t id = slices_intern_track(reader->slices, pid, tid);
	struct track *track = slices_track(reader->slices, id);
	int64_t named = (tid == TRACK_OF_PROCESS ? pid : tid) - FIRST_NAMED_ID;

	if (!track->name && named > 0 && named <= pool_count(&reader->named_ids))
		track->name = pool_intern_text(&reader->slices->strings,
					       pool_text(&reader->named_ids, named));
	if (tid != TRACK_OF_PROCESS && pid > FIRST_NAMED_ID)
		intern_track(reader, pid, TRACK_OF_PROCESS);
	return id;
}

static void note_time(struct reader *reader, int64_t start_ns, int64_t end_ns)
{
	reader->first_ns = start_ns < reader->first_ns ? start_ns : reader->first_ns;
	if (start_ns)
		reader->first_nonzero_ns = MIN(reader->first_nonzero_ns, start_ns);
	reader->last_ns = end_ns > reader->last_ns ? end_ns : reader->last_ns;
}

static void read_origin(struct reader *reader, struct json_ref event)
{
	struct json_ref arguments = json_member(event, "args");
	int64_t pid = id_of(reader, json_member(event, "pid"), 0);
	struct track *track =
		slices_track(reader->slices, intern_track(reader, pid, TRACK_OF_PROCESS));

	json_as_fixed(json_member(arguments, "id"), 0, &track->own_id);
	for (const struct text_field *field = process_fields; field->key; field++)
		*text_field_in(track, field) = intern(reader, json_member(arguments, field->key));
}

static bool read_own_metadata(struct reader *reader, struct json_ref event)
{
	const char *name = json_as_text(json_member(event, "name"));
	struct json_ref arguments = json_member(event, "args");
	uint32_t text = strcmp(name, TRACE_TEXT_EVENT) != 0
				? 0
				: intern(reader, json_member(arguments, "text"));

	if (text)
		intmap_put(&reader->texts, id_of(reader, json_member(arguments, "id"), 0), text);
	else if (!strcmp(name, TRACE_ORIGIN_EVENT))
		read_origin(reader, event);
	else
		return false;
	return true;
}

static void read_own_member(struct reader *reader, struct json_ref own, struct slice *slice)
{
	struct slices *slices = reader->slices;

	slice->input = id_of(reader, json_member(own, "input"), 0) & MAX_SLICE_INPUT;
	slices->next_input = MAX(slices->next_input, slice->input + 1u);
	for (const struct text_field *field = link_fields; slice->link && field->key; field++)
		*text_field_in(slices_link(slices, slice), field) =
			intmap_get(&reader->texts, id_of(reader, json_member(own, field->key), -1));
}

/* Returns whether the event has no more to say than the time base, or a track's name or place. */
static bool read_metadata(struct reader *reader, struct json_ref event)
{
	const char *name = json_as_text(json_member(event, "name"));
	struct json_ref arguments = json_member(event, "args");
	bool is_of_thread = text_starts_with(name, "thread_");
	bool has_labels = !strcmp(name, "process_labels") &&
			  json_is(json_member(arguments, "labels"), JSON_TEXT);

	if (!reader->has_base)
		reader->has_base =
			json_as_fixed(json_member(arguments, TRACE_BASE_KEY), 3, &reader->base_ns);
	if (json_member(arguments, TRACE_BASE_KEY).value && !json_member(arguments, "name").value)
		return true;
	if ((!is_of_thread && !text_starts_with(name, "process_")) ||
	    (!json_member(arguments, "name").value && !json_member(arguments, "sort_index").value &&
	     !has_labels))
		return false;
	int64_t pid = id_of(reader, json_member(event, "pid"), 0);
	int64_t tid = is_of_thread ? id_of(reader, json_member(event, "tid"), 0) : TRACK_OF_PROCESS;
	struct track *track = slices_track(reader->slices, intern_track(reader, pid, tid));

	/* Kineto labels the CPU first, and then every GPU, whose ordinal may be the same pid. */
	if (has_labels)
		track->labels = track->labels ?: intern(reader, json_member(arguments, "labels"));
	else if (text_ends_with(name, "_name"))
		track->name = intern(reader, json_member(arguments, "name"));
	else if (json_as_fixed(json_member(arguments, "sort_index"), 0, &track->sort_index))
		track->has_sort_index = true;
	return true;
}

static void put_value(struct reader *reader, struct json_ref value)
{
	struct json json;

	json_init(&json, reader->scratch, false);
	json_copy(&json, NULL, value);
	json_deinit(&json);
}

static void put_member(struct reader *reader, const char *separator, struct json_ref member)
{
	AUTO_FREE char *key = json_quote(json_key(member));

	fprintf(reader->scratch, "%s%s:", separator, key);
	put_value(reader, member);
}

/* Interns the text that was built so far, and empties the buffer. */
static uint32_t take_scratch(struct reader *reader)
{
	fflush(reader->scratch);
	uint32_t id =
		pool_intern(&reader->slices->strings, reader->scratch_text, reader->scratch_size);

	rewind(reader->scratch);
	return id;
}

static uint32_t read_arguments(struct reader *reader, struct json_ref arguments)
{
	if (!json_is(arguments, JSON_OBJECT) || arguments.value->size == 1)
		return 0;
	put_value(reader, arguments);
	return take_scratch(reader);
}

/* The last two point into stackFrames, which is not written. */
static bool is_written_from_field(const char *key)
{
	static const char *const keys[] = { "ph",  "name", "cat",	  "pid", "tid", "ts",
					    "dur", "args", TRACE_OWN_KEY, "sf",	 "esf" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (!strcmp(key, keys[i]))
			return true;
	return false;
}

/* Fills in all but the track, the times and the phase. The key of its flow ends its `members`. */
static void read_contents(struct reader *reader, struct json_ref event, struct slice *slice)
{
	slice->name = intern(reader, json_member(event, "name"));
	slice->category = intern(reader, json_member(event, "cat"));
	if (reader->import->drops_events)
		return;
	const char *phase = json_as_text(json_member(event, "ph"));
	struct json_ref flow =
		json_member(event, *phase && strchr("stf", *phase) ? "id" : "bind_id");

	json_for_each(member, event)
		if (member.value != flow.value &&
		    (!is_written_from_field(json_key(member)) ||
		     (slice->is_other && !strcmp(json_key(member), "dur"))))
			put_member(reader, ",", member);
	if (flow.value)
		fprintf(reader->scratch, ",\"%s\":", json_key(flow));
	slice->members = take_scratch(reader);
	if (flow.value) {
		put_value(reader, flow);
		slice->flow = take_scratch(reader);
	}
	slice->arguments = read_arguments(reader, json_member(event, "args"));
}

/* For trace output only. Its phase starts its `members`. */
static void keep_other(struct reader *reader, struct slice event, const char *phase)
{
	if (reader->import->drops_events)
		return;
	AUTO_FREE char *quoted = json_quote(phase);

	fprintf(reader->scratch, "\"ph\":%s%s", quoted, slices_text(reader->slices, event.members));
	event.members = take_scratch(reader);
	event.is_other = true;
	event.duration_ns = event.link = event.role = 0;
	vec_push(&reader->slices->others, event);
}

static void read_other(struct reader *reader, struct json_ref event)
{
	const char *phase = json_as_text(json_member(event, "ph"));
	struct slice other = { .is_other = true };

	other.has_no_time =
		*phase == 'M' || !json_as_fixed(json_member(event, "ts"), 3, &other.start_ns);
	bool is_of_process = *phase == 'M' &&
			     !text_starts_with(json_as_text(json_member(event, "name")), "thread_");
	int64_t tid = is_of_process ? TRACK_OF_PROCESS
				    : id_of(reader, json_member(event, "tid"), TRACK_OF_PROCESS);

	other.track = intern_track(reader, id_of(reader, json_member(event, "pid"), 0), tid);
	read_contents(reader, event, &other);
	keep_other(reader, other, phase);
}

static struct slice read_slice(struct reader *reader, struct json_ref event, int64_t time_ns)
{
	struct json_ref arguments = json_member(event, "args");
	int64_t pid = id_of(reader, json_member(event, "pid"), 0);
	int64_t tid = id_of(reader, json_member(event, "tid"), 0);
	struct slice slice = { .start_ns = time_ns };

	/* smdebug puts the real ids there. */
	json_as_fixed(json_member(arguments, "pid"), 0, &pid);
	json_as_fixed(json_member(arguments, "thread_id"), 0, &tid);
	slice.track = intern_track(reader, pid, tid);
	read_contents(reader, event, &slice);
	kineto_read_arguments(reader->slices, &slice, arguments);
	if (json_member(event, TRACE_OWN_KEY).value)
		read_own_member(reader, json_member(event, TRACE_OWN_KEY), &slice);
	return slice;
}

static void read_whole_slice(struct reader *reader, struct json_ref event, int64_t time_ns)
{
	int64_t duration_ns;

	if (!json_as_fixed(json_member(event, "dur"), 3, &duration_ns) || duration_ns < 0) {
		reader->unfinished++;
		read_other(reader, event);
		return;
	}
	struct slice slice = read_slice(reader, event, time_ns);

	slice.duration_ns = duration_ns;
	note_time(reader, time_ns, time_ns + duration_ns);
	vec_push(&reader->slices->list, slice);
}

static void read_edge(struct reader *reader, struct json_ref event, int64_t time_ns, bool is_end)
{
	struct json_ref arguments = json_member(event, "args");
	struct edge edge = { .slice.start_ns = time_ns, .is_end = is_end };

	edge.order = reader->edges.count;
	edge.pid = id_of(reader, json_member(event, "pid"), 0);
	edge.tid = id_of(reader, json_member(event, "tid"), 0);
	if (!is_end || json_member(arguments, "thread_id").value)
		edge.slice = read_slice(reader, event, time_ns);
	else
		read_contents(reader, event, &edge.slice);
	if (is_end && edge.slice.arguments) {
		json_for_each(argument, arguments)
			put_member(reader, "\n", argument);
		edge.more_arguments = take_scratch(reader);
	}
	vec_push(&reader->edges, edge);
}

/* A chunk's tid is not that of the thread that was profiled. */
static int read_profile_part(struct reader *reader, struct json_ref event, const char *name,
			     int64_t time_ns, struct error *err)
{
	struct json_ref data = json_member(json_member(event, "args"), "data");
	struct json_ref part = json_member(data, "cpuProfile");
	struct json_ref deltas = json_member(data, "timeDeltas");
	int64_t pid = id_of(reader, json_member(event, "pid"), NO_ID);
	bool is_chunk = !strcmp(name, "ProfileChunk"), is_whole = !strcmp(name, "CpuProfile");
	AUTO_FREE char *key =
		xasprintf("%" PRId64 " %zu %s", pid, is_whole ? reader->event_count : 0,
			  json_as_text(json_member(event, "id")));
	uint32_t id = pool_intern_text(&reader->profile_ids, key);
	bool is_new = id > reader->profiles.count;
	struct embedded_profile *profile = vec_slot(&reader->profiles, id - 1);

	if (is_new || !is_chunk) {
		profile->pid = pid;
		profile->tid = id_of(reader, json_member(event, "tid"), NO_ID);
		profile->v8.start_ns = time_ns;
		json_as_fixed(json_member(data, "startTime"), 3, &profile->v8.start_ns);
	}
	return v8_profile_add(&profile->v8, reader->import, part,
			      deltas.value ? deltas : json_member(part, "timeDeltas"), time_ns,
			      err);
}

static bool is_profile_part(char phase, const char *name)
{
	if (phase == 'P')
		return !strcmp(name, "Profile") || !strcmp(name, "ProfileChunk");
	return (phase == 'I' || phase == 'i') && !strcmp(name, "CpuProfile");
}

static int read_event(struct reader *reader, struct json_ref event, struct error *err)
{
	char phase = *json_as_text(json_member(event, "ph"));
	const char *name = json_as_text(json_member(event, "name"));
	int64_t time_ns = 0;
	bool has_time = json_as_fixed(json_member(event, "ts"), 3, &time_ns);

	if (!json_is(event, JSON_OBJECT) || (phase && strchr("XBE", phase) && !has_time))
		return error_set(err, -EBADMSG, "it %s",
				 phase ? "has no valid ts" : "is not an object");
	reader->has_phases |= phase || event.value->size == 1;
	if (phase && phase != 'M' && has_time)
		note_time(reader, time_ns, time_ns);
	if (phase == 'M' && (read_own_metadata(reader, event) || read_metadata(reader, event)))
		return 0;
	if (phase == 'X')
		read_whole_slice(reader, event, time_ns);
	else if (phase == 'B' || phase == 'E')
		read_edge(reader, event, time_ns, phase == 'E');
	else if (is_profile_part(phase, name))
		return read_profile_part(reader, event, name, time_ns, err);
	else if (phase)
		read_other(reader, event);
	return 0;
}

static int read_listed_sample(struct reader *reader, struct json_ref entry, struct error *err)
{
	struct listed_sample sample = { .cpu = NO_ID, .weight = 1 };

	if (!json_as_fixed(json_member(entry, "ts"), 3, &sample.time_ns))
		return error_set(err, -EBADMSG, "sample %zu has no valid ts",
				 reader->samples.count + 1);
	sample.pid = id_of(reader, json_member(entry, "pid"), NO_ID);
	sample.tid = id_of(reader, json_member(entry, "tid"), NO_ID);
	sample.frame = pool_intern_text(&reader->frame_ids, json_as_text(json_member(entry, "sf")));
	json_as_fixed(json_member(entry, "cpu"), 0, &sample.cpu);
	json_as_fixed(json_member(entry, "weight"), 0, &sample.weight);
	note_time(reader, sample.time_ns, sample.time_ns);
	vec_push(&reader->samples, sample);
	return 0;
}

static int take_entry(void *context, const char *key, struct json_ref entry, struct error *err)
{
	struct reader *reader = context;

	if (reader->event_count + reader->samples.count > MAX_SAMPLES)
		return error_set(err, -EFBIG, "it is over the limit of %d events", MAX_SAMPLES);
	if (!strcmp(key, "samples") && json_is(entry, JSON_OBJECT))
		return read_listed_sample(reader, entry, err) ?: 1;
	if (*key && strcmp(key, "traceEvents") != 0)
		return 0;
	reader->event_count++;
	int rc = read_event(reader, entry, err);

	return rc < 0 ? error_set(err, rc, "event %zu: %s", reader->event_count, err->text) : 1;
}

static int by_thread_and_time(const void *left, const void *right)
{
	const struct edge *a = left, *b = right;
	int order = ORDER(a->pid, b->pid) ?: ORDER(a->tid, b->tid);

	order = order ?: ORDER(a->slice.start_ns, b->slice.start_ns);
	return order ?: ORDER(a->order, b->order);
}

typedef VEC(struct edge *) edge_stack;

/* The latest, or the latest of this track if the E names one. */
static struct edge *take_beginning(edge_stack *open, uint32_t track)
{
	size_t index = open->count - 1;

	for (size_t i = open->count; track && i-- > 0 && open->count - i < MAX_INTERLEAVED;) {
		if (open->items[i]->slice.track == track) {
			index = i;
			break;
		}
	}
	struct edge *found = open->items[index];

	vec_remove(open, index);
	return found;
}

/* A slice has the arguments of its B, and those of its E that have other names. */
static uint32_t join_arguments(struct reader *reader, uint32_t first, const struct edge *end)
{
	if (!first || !end->slice.arguments || first == end->slice.arguments)
		return first ?: end->slice.arguments;
	const char *own = slices_text(reader->slices, first);
	AUTO_FREE char *more = xstrdup(slices_text(reader->slices, end->more_arguments));

	fwrite(own, 1, strlen(own) - 1, reader->scratch);
	for (char *rest = more + 1, *member; (member = strsep(&rest, "\n"));) {
		size_t key_length = strstr(member, "\":") + 2 - member;

		if (!memmem(own, strnlen(own, MAX_SEARCHED), member, key_length))
			fprintf(reader->scratch, ",%s", member);
	}
	fputc('}', reader->scratch);
	return take_scratch(reader);
}

static void pair_edges(struct reader *reader)
{
	AUTO_VEC edge_stack open = { 0 };

	vec_sort(&reader->edges, by_thread_and_time);
	vec_for_each(edge, &reader->edges) {
		if (open.count &&
		    (open.items[0]->pid != edge->pid || open.items[0]->tid != edge->tid))
			open.count = 0;
		if (!edge->is_end) {
			vec_push(&open, edge);
		} else if (open.count) {
			struct edge *begin = take_beginning(&open, edge->slice.track);

			begin->slice.duration_ns = edge->slice.start_ns - begin->slice.start_ns;
			begin->slice.arguments =
				join_arguments(reader, begin->slice.arguments, edge);
			begin->is_paired = edge->is_paired = true;
		}
	}
	vec_for_each(edge, &reader->edges) {
		if (edge->is_paired && !edge->is_end)
			vec_push(&reader->slices->list, edge->slice);
		if (edge->is_paired)
			continue;
		edge->slice.track = edge->slice.track ?: intern_track(reader, edge->pid, edge->tid);
		keep_other(reader, edge->slice, edge->is_end ? "E" : "B");
		reader->unfinished++;
	}
}

static uint32_t name_of(struct reader *reader, int64_t pid, int64_t tid)
{
	uint32_t name = slices_track(reader->slices, intern_track(reader, pid, tid))->name;

	return profile_string(reader->import->profile, slices_text(reader->slices, name));
}

static struct task task_of(struct reader *reader, int64_t pid, int64_t tid, int64_t cpu)
{
	struct task task = { pid, tid, .cpu = cpu < 0 ? NO_ID : cpu };

	if (pid != NO_ID)
		task.comm = name_of(reader, pid, TRACK_OF_PROCESS);
	if (tid != NO_ID)
		task.thread = name_of(reader, pid == NO_ID ? 0 : pid, tid);
	return task;
}

/* Ids are texts, but errors are clearer with the numbers that nearly all of them are. */
static int64_t frame_number(struct reader *reader, const char *text)
{
	int64_t number;

	if (parse_fixed(text, strlen(text), 0, &number) && number >= 0 && !strpbrk(text, "eE"))
		return number;
	return -(int64_t)pool_intern_text(&reader->frame_ids, text) - 1;
}

static int read_stack_frames(struct reader *reader, struct json_ref frames, struct call_tree *tree,
			     struct error *err)
{
	int64_t index = 0;
	int rc = 0;

	json_for_each(frame, frames) {
		const char *parent = json_as_text(json_member(frame, "parent"));
		struct source_place place = { .name = json_as_text(json_member(frame, "name")) };
		int64_t id = json_is(frames, JSON_ARRAY) ? index++
							 : frame_number(reader, json_key(frame));

		rc = rc ?: call_tree_define(tree, id, import_frame(reader->import, 0, place), err);
		if (*parent)
			rc = rc ?: call_tree_link(tree, frame_number(reader, parent), id, err);
	}
	vec_for_each(listed, &reader->samples)
		if (*pool_text(&reader->frame_ids, listed->frame))
			call_tree_intern(tree, frame_number(reader, pool_text(&reader->frame_ids,
									      listed->frame)));
	call_tree_fill_gaps(tree, reader->import, NULL);
	rc = rc ?: call_tree_resolve(tree, reader->import->profile, err);
	return rc < 0 ? error_set(err, rc, "in stackFrames, %s", err->text) : 0;
}

static int add_listed_samples(struct reader *reader, struct json_ref frames, struct error *err)
{
	SCOPED(call_tree_deinit) struct call_tree tree = { 0 };
	struct profile *profile = reader->import->profile;
	int rc = read_stack_frames(reader, frames, &tree, err);
	size_t weight = 0;

	if (rc < 0)
		return rc;
	vec_for_each(listed, &reader->samples)
		if (!weight && listed->weight != 1)
			weight = import_type(reader->import, "weight", "count");
	vec_for_each(listed, &reader->samples) {
		const char *frame = pool_text(&reader->frame_ids, listed->frame);
		const struct call_node *node = call_tree_find(&tree, frame_number(reader, frame));
		struct task task = task_of(reader, listed->pid, listed->tid, listed->cpu);
		int64_t *values = profile_add_sample(
			profile, (struct sample){ node ? node->stack : 0,
						  profile_intern_task(profile, &task),
						  sample_time(reader->base_ns + listed->time_ns) });

		values[weight] = listed->weight;
		values[0] = 1;
	}
	return 0;
}

static int add_embedded_profiles(struct reader *reader, struct error *err)
{
	vec_for_each(embedded, &reader->profiles) {
		struct task task = task_of(reader, embedded->pid, embedded->tid, NO_ID);
		int rc = v8_profile_finish(&embedded->v8, reader->import, &task, reader->base_ns,
					   err);

		if (rc < 0)
			return error_set(err, rc, "in V8 profile %td, %s",
					 embedded - reader->profiles.items + 1, err->text);
	}
	return 0;
}

/* Kineto gives a ts of 0 to an operation that it could not time, and to the end of its flow. */
static bool has_untimed_operations(const struct reader *reader)
{
	bool found = false;

	if (reader->first_ns || reader->first_nonzero_ns <= KINETO_MAX_LEAD_NS ||
	    reader->first_nonzero_ns > reader->last_ns)
		return false;
	vec_for_each(slice, &reader->slices->list) {
		if (!slice->start_ns && slice->role != SLICE_OPERATION)
			return false;
		found |= !slice->start_ns;
	}
	return found;
}

static void settle_times(struct reader *reader)
{
	struct profile *profile = reader->import->profile;

	if (reader->first_ns > reader->last_ns)
		reader->first_ns = reader->last_ns = 0;
	if (has_untimed_operations(reader))
		reader->first_ns = reader->first_nonzero_ns;
	int64_t start_ns = reader->has_base ? 0 : reader->first_ns;

	profile->time_ns = reader->base_ns + start_ns;
	profile->duration_ns =
		reader->last_ns > start_ns ? value_sum(reader->last_ns, -start_ns) : 0;
	vec_for_each(slice, &reader->slices->list)
		slice->start_ns += reader->base_ns;
	vec_for_each(event, &reader->slices->others)
		event->start_ns += reader->base_ns;
	profile_sort_by_time(profile);
	import_clamp_to_start(reader->import);
}

static int finish(struct reader *reader, struct json_ref top, struct error *err)
{
	struct import *import = reader->import;

	if (!reader->has_base)
		reader->has_base =
			tensorboard_time_base(input_path(import->input), &reader->base_ns);
	/* PyTorch's can be months before the trace, so the profile does not start there. */
	if (!reader->has_base)
		json_as_fixed(json_member(top, "baseTimeNanoseconds"), 0, &reader->base_ns);
	pair_edges(reader);
	vec_free(&reader->edges);
	kineto_finish(reader->slices, top);
	if (reader->samples.count || reader->profiles.count || !reader->slices->list.count) {
		import_type(import, "samples", "count");
		import->profile->default_sample_type = profile_string(import->profile, "samples");
	}
	if (reader->unfinished)
		import_note(import, "views leave out %zu slice%s without a beginning or an end",
			    reader->unfinished, text_plural((int64_t)reader->unfinished));
	int rc = add_listed_samples(reader, json_member(top, "stackFrames"), err);

	rc = rc ?: add_embedded_profiles(reader, err);
	settle_times(reader);
	return rc;
}

int trace_read(struct import *import, struct error *err)
{
	SCOPED(json_document_deinit) struct json_document document = { 0 };
	SCOPED(reader_deinit)
	struct reader reader = { import, &import->profile->slices, .first_ns = INT64_MAX,
				 .last_ns = INT64_MIN, .first_nonzero_ns = INT64_MAX };

	reader.scratch = xopen_memstream(&reader.scratch_text, &reader.scratch_size);
	int rc = json_read(import->input, take_entry, &reader, &document, err);
	struct json_ref top = json_top(&document);

	if (rc < 0)
		return rc;
	if (reader.event_count && !reader.has_phases)
		return error_set(err, -EBADMSG,
				 "it is JSON, but none of its entries is a trace event");
	if (json_is(top, JSON_ARRAY) || json_is(json_member(top, "traceEvents"), JSON_ARRAY) ||
	    reader.samples.count)
		return finish(&reader, top, err);
	return (speedscope_is_json(top) ? speedscope_from_json : cpuprofile_from_json)(import, top,
										       err);
}

bool trace_matches(struct bytes head)
{
	return head_starts_json(head, '{', "\"}") || head_starts_json(head, '[', "{]");
}
