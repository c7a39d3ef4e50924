#include "format/cpuprofile.h"

#include <errno.h>
#include <inttypes.h>

#include "format/head.h"
#include "profile/libtype.h"
#include "profile/timeline.h"

#define ROOT "(root)"

void v8_profile_deinit(struct v8_profile *v8)
{
	call_tree_deinit(&v8->tree);
	vec_free(&v8->chunks);
	vec_free(&v8->samples);
	vec_free(&v8->deltas);
}

/* V8 counts from 0, and has -1 for none. */
static int64_t position_of(struct json_ref frame, const char *key)
{
	int64_t number;

	return json_as_fixed(json_member(frame, key), 0, &number) && number >= 0 ? number + 1 : 0;
}

static uint32_t read_frame(struct import *import, struct json_ref frame)
{
	const char *name = json_as_text(json_member(frame, "functionName"));
	const char *url = json_as_text(json_member(frame, "url"));
	const char *mapping = V8_MAPPING_PREFIX "kernel]";
	AUTO_FREE char *path = text_from_file_url(url);

	/* These are the libtypes that FlameScope gives. */
	if (path)
		mapping = strstr(path, "node_modules") ? V8_MAPPING_PREFIX "user]"
						       : V8_MAPPING_PREFIX "jit]";
	return import_frame(import, import_mapping(import, mapping),
			    (struct source_place){ *name ? name : "(anonymous)", path ?: url,
						   position_of(frame, "lineNumber"),
						   position_of(frame, "columnNumber") });
}

/* The old form has the frame's members in the node, and whole nodes as children. */
static bool read_id(struct json_ref node, int64_t *id)
{
	return json_as_fixed(json_is(node, JSON_OBJECT) ? json_member(node, "id") : node, 0, id);
}

static int read_node(struct v8_profile *v8, struct import *import, struct json_ref node,
		     struct error *err)
{
	struct json_ref frame = json_member(node, "callFrame");
	struct json_ref children = json_member(node, "children");
	int64_t id, other;

	if (!json_is(node, JSON_OBJECT) || !read_id(node, &id))
		return error_set(err, -EBADMSG, "a node has no id");
	int rc = call_tree_define(&v8->tree, id, read_frame(import, frame.value ? frame : node),
				  err);

	if (json_as_fixed(json_member(node, "parent"), 0, &other))
		rc = rc ?: call_tree_link(&v8->tree, other, id, err);
	json_for_each(child, children) {
		if (!read_id(child, &other))
			return error_set(err, -EBADMSG, "a child of node %" PRId64 " has no id",
					 id);
		rc = rc ?: call_tree_link(&v8->tree, id, other, err);
	}
	return rc;
}

static int read_nested_nodes(struct v8_profile *v8, struct import *import, struct json_ref head,
			     struct error *err)
{
	AUTO_VEC VEC(struct json_ref) pending = { 0 };
	int rc = 0;

	vec_push(&pending, head);
	while (!rc && pending.count) {
		struct json_ref node = pending.items[--pending.count];
		struct json_ref children = json_member(node, "children");

		rc = read_node(v8, import, node, err);
		json_for_each(child, children)
			vec_push(&pending, child);
	}
	return rc;
}

static int read_samples(struct v8_profile *v8, struct json_ref samples, struct error *err)
{
	int64_t id;

	json_for_each(sample, samples) {
		if (!json_as_fixed(sample, 0, &id))
			return error_set(err, -EBADMSG, "sample %zu is no node's id",
					 v8->samples.count + 1);
		vec_push(&v8->samples, id);
	}
	return 0;
}

static int read_deltas(struct v8_profile *v8, struct json_ref times, bool are_absolute,
		       struct error *err)
{
	int64_t time_ns, last_ns = v8->start_ns;

	json_for_each(time, times) {
		if (!json_as_fixed(time, 3, &time_ns))
			return error_set(err, -EBADMSG, "sample %zu has no valid time",
					 v8->deltas.count + 1);
		vec_push(&v8->deltas, are_absolute ? time_ns - last_ns : time_ns);
		last_ns = time_ns;
	}
	return 0;
}

int v8_profile_add(struct v8_profile *v8, struct import *import, struct json_ref part,
		   struct json_ref deltas, int64_t time_ns, struct error *err)
{
	struct v8_chunk chunk = { time_ns, v8->samples.count, .first_delta = v8->deltas.count };
	struct json_ref head = json_member(part, "head"), nodes = json_member(part, "nodes");
	struct json_ref timestamps = json_member(part, "timestamps");
	/* The old form, with a head, has seconds here, and the new one microseconds. */
	unsigned decimals = head.value ? 9 : 3;
	int rc = head.value ? read_nested_nodes(v8, import, head, err) : 0;

	json_as_fixed(json_member(part, "startTime"), decimals, &v8->start_ns);
	json_as_fixed(json_member(part, "endTime"), decimals, &v8->end_ns);
	json_for_each(node, nodes)
		rc = rc ?: read_node(v8, import, node, err);
	rc = rc ?: read_samples(v8, json_member(part, "samples"), err);
	rc = rc ?: read_deltas(v8, deltas.value ? deltas : timestamps, !deltas.value, err);
	chunk.sample_count = v8->samples.count - chunk.first_sample;
	chunk.delta_count = v8->deltas.count - chunk.first_delta;
	vec_push(&v8->chunks, chunk);
	return rc;
}

static int earliest_first(const void *left, const void *right)
{
	const struct v8_chunk *a = left, *b = right;
	int order = ORDER(a->time_ns, b->time_ns) ?: ORDER(a->first_sample, b->first_sample);

	return order ?: ORDER(a->first_delta, b->first_delta);
}

/* V8 does not tell its interval, but most deltas are close to it. */
static void guess_period(struct v8_profile *v8, struct profile *profile)
{
	if (!v8->deltas.count || profile->period)
		return;
	AUTO_VEC VEC(int64_t) deltas = { 0 };

	/* Finding the median reorders them. */
	vec_for_each(delta, &v8->deltas)
		vec_push(&deltas, *delta);
	int64_t median = median_of(deltas.items, deltas.count);

	if (median <= 0)
		return;
	profile->period = median;
	profile->period_type.type = profile_string(profile, "cpu");
	profile->period_type.unit = profile_string(profile, "nanoseconds");
}

static void order_chunks(struct v8_profile *v8)
{
	struct v8_profile ordered = { 0 };

	vec_sort(&v8->chunks, earliest_first);
	vec_for_each(chunk, &v8->chunks) {
		for (size_t i = 0; i < chunk->sample_count; i++)
			vec_push(&ordered.samples, v8->samples.items[chunk->first_sample + i]);
		for (size_t i = 0; i < chunk->delta_count; i++)
			vec_push(&ordered.deltas, v8->deltas.items[chunk->first_delta + i]);
	}
	vec_free(&v8->samples);
	vec_free(&v8->deltas);
	v8->samples = ordered.samples;
	v8->deltas = ordered.deltas;
}

int v8_profile_finish(struct v8_profile *v8, struct import *import, const struct task *task,
		      int64_t base_ns, struct error *err)
{
	struct profile *profile = import->profile;
	struct sample sample = { .labels = profile_intern_task(profile, task) };
	size_t count = import_type(import, "samples", "count");
	int64_t time_ns = v8->start_ns + base_ns;

	vec_for_each(id, &v8->samples)
		call_tree_intern(&v8->tree, *id);
	call_tree_fill_gaps(&v8->tree, import, ROOT);
	int rc = call_tree_resolve(&v8->tree, profile, err);

	if (rc < 0)
		return rc;
	if (v8->deltas.count && v8->deltas.count < v8->samples.count)
		return error_set(err, -EBADMSG, "it has %zu samples, but only %zu times",
				 v8->samples.count, v8->deltas.count);
	if (v8->chunks.count > 1)
		order_chunks(v8);
	guess_period(v8, profile);
	size_t time = profile->period ? import_type(import, "cpu", "nanoseconds") : count;

	profile->default_sample_type = profile_string(profile, "samples");
	for (size_t i = 0; i < v8->samples.count; i++) {
		if (v8->deltas.count) {
			time_ns = value_sum(time_ns, v8->deltas.items[i]);
			sample.time_ns = sample_time(time_ns);
		}
		sample.stack = call_tree_find(&v8->tree, v8->samples.items[i])->stack;
		int64_t *values = profile_add_sample(profile, sample);

		values[count]++;
		values[time] = value_sum(values[time], profile->period);
	}
	return import_check_size(import, err);
}

/* A profile that was taken without samples still has its counts. */
static void add_hit_counts(const struct v8_profile *v8, struct profile *profile,
			   struct json_ref top, uint32_t labels)
{
	for (struct json_ref at = top; at.value < top.value + top.value->size; at.value++) {
		int64_t id, hits;

		if (!json_as_fixed(json_member(at, "hitCount"), 0, &hits) || hits <= 0 ||
		    !read_id(at, &id) || !call_tree_find(&v8->tree, id))
			continue;
		int64_t *count = profile_add_sample(
			profile,
			(struct sample){ call_tree_find(&v8->tree, id)->stack, .labels = labels });

		*count = value_sum(*count, hits);
	}
}

/* The DevTools protocol wraps it. */
static struct json_ref unwrap(struct json_ref top)
{
	return json_member(top, "profile").value ? json_member(top, "profile") : top;
}

static bool is_cpuprofile(struct json_ref top)
{
	return json_is(json_member(unwrap(top), "nodes"), JSON_ARRAY) ||
	       json_is(json_member(unwrap(top), "head"), JSON_OBJECT);
}

int cpuprofile_from_json(struct import *import, struct json_ref top, struct error *err)
{
	SCOPED(v8_profile_deinit) struct v8_profile v8 = { 0 };
	struct profile *profile = import->profile;
	struct task task = UNKNOWN_TASK;

	if (!is_cpuprofile(top))
		return error_set(err, -EBADMSG,
				 "it is JSON, but has no traceEvents, nodes, head or profiles");
	top = unwrap(top);
	task.pid = import->ordinal;
	task.comm = profile_string(profile, ROOT);
	int rc = v8_profile_add(&v8, import, top, json_member(top, "timeDeltas"), 0, err);

	rc = rc ?: v8_profile_finish(&v8, import, &task, 0, err);
	if (rc < 0)
		return rc;
	if (!json_member(top, "samples").value)
		add_hit_counts(&v8, profile, top, profile_intern_task(profile, &task));
	profile_sort_by_time(profile);
	if (profile->samples.count) {
		int64_t last_ns =
			(int64_t)profile->samples.items[profile->samples.count - 1].time_ns;

		v8.end_ns = last_ns > v8.end_ns ? last_ns : v8.end_ns;
	}
	profile->time_ns = v8.start_ns;
	profile->duration_ns = v8.end_ns > v8.start_ns ? value_sum(v8.end_ns, -v8.start_ns) : 0;
	import_clamp_to_start(import);
	return 0;
}

int cpuprofile_read(struct import *import, struct error *err)
{
	SCOPED(json_document_deinit) struct json_document document = { 0 };
	int rc = json_read(import->input, NULL, NULL, &document, err);

	return rc ?: cpuprofile_from_json(import, json_top(&document), err);
}

/* Any other object goes to the reader of traces, which hands a V8 profile back. */
bool cpuprofile_matches(struct bytes head)
{
	return head_has_first_key(head, (const char *[]){ "nodes", "head", "profile", NULL });
}
