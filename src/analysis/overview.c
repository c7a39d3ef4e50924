#include "analysis/overview.h"

#include "analysis/gpu/gpus.h"

static void add_task(struct pool *processes, struct pool *threads, uint32_t host, int64_t pid,
		     int64_t tid)
{
	int64_t key[] = { host, pid, tid };

	if (pid != NO_ID)
		pool_intern(processes, key, 2 * sizeof(*key));
	if (tid != NO_ID)
		pool_intern(threads, key, sizeof(key));
}

static void count_tasks(const struct profile *profile, const bool *is_used,
			struct overview *overview)
{
	AUTO_FREE struct task *tasks = profile_tasks(profile);
	SCOPED(intmap_deinit) struct intmap keys = { 0 };
	SCOPED(pool_deinit) struct pool processes = { 0 }, threads = { 0 };
	uint32_t host = 0; /* slices have none, and most likely come from that of the samples */

	for (uint32_t id = 1; id <= pool_count(&profile->label_sets); id++) {
		size_t count;
		const struct label *labels = profile_labels(profile, id, &count);

		if (!is_used[id])
			continue;
		for (size_t i = 0; i < count; i++)
			if (intmap_number(&keys, labels[i].key) > overview->label_keys.count)
				vec_push(&overview->label_keys, labels[i].key);
		add_task(&processes, &threads, tasks[id].host, tasks[id].pid, tasks[id].tid);
		host = tasks[id].host ?: host;
	}
	/* A GPU's trace has tracks for devices, streams and the profiler, which are no tasks. */
	if (!pool_count(&processes) || profile_find_time(profile, KIND_GPU) < 0)
		vec_for_each(track, &profile->slices.tracks)
			add_task(&processes, &threads, host, track->pid,
				 track->process ? track->tid : NO_ID);
	overview->processes = pool_count(&processes);
	overview->threads = pool_count(&threads);
}

void overview_build(const struct profile *profile, struct overview *overview)
{
	AUTO_FREE bool *has_labels = xcalloc(pool_count(&profile->label_sets) + 1, sizeof(bool));
	AUTO_FREE bool *has_stack = xcalloc(profile->stacks.count + 1, sizeof(bool));

	*overview =
		(struct overview){ profile, profile_timeline(profile),
				   .default_type = measure_default(profile, MEASURE_WEIGHT).type };
	for (size_t i = 0; i < profile->sample_types.count; i++)
		vec_push(&overview->totals, profile_total(profile, i));
	vec_for_each(sample, &profile->samples) {
		overview->stacks += !has_stack[sample->stack];
		has_stack[sample->stack] = has_labels[sample->labels] = true;
	}
	count_tasks(profile, has_labels, overview);
}

void overview_deinit(struct overview *overview)
{
	vec_free(&overview->totals);
	vec_free(&overview->label_keys);
}

static void write_texts(const struct profile *profile, const char *key, const vec_u32 *texts,
			struct json *json)
{
	json_begin_array(json, key);
	vec_for_each(text, texts)
		json_text(json, NULL, profile_text(profile, *text));
	json_end_array(json);
}

static void begin_type(const struct profile *profile, const char *key, struct value_type type,
		       struct json *json)
{
	json_begin_object(json, key);
	json_text(json, "type", profile_text(profile, type.type));
	json_text(json, "unit", profile_text(profile, type.unit));
}

void overview_write_json(const struct overview *overview, struct json *json)
{
	const struct profile *profile = overview->profile;
	const struct timeline *timeline = &overview->timeline;

	json_integer(json, "start_ns", timeline->start_ns);
	json_integer(json, "duration_ns", timeline_offset(timeline, timeline->end_ns));
	json_bool(json, "has_times", timeline->has_times);
	begin_type(profile, "period", profile->period_type, json);
	json_integer(json, "value", profile->period);
	json_end_object(json);
	json_begin_array(json, "sample_types");
	for (size_t i = 0; i < overview->totals.count; i++) {
		begin_type(profile, NULL, profile->sample_types.items[i], json);
		json_integer(json, "total", overview->totals.items[i]);
		json_end_object(json);
	}
	json_end_array(json);
	json_text(json, "default_sample_type", overview->default_type);
	json_integer(json, "stacks", (int64_t)overview->stacks);
	json_integer(json, "events", (int64_t)profile->slices.list.count);
	json_integer(json, "processes", (int64_t)overview->processes);
	json_integer(json, "threads", (int64_t)overview->threads);
	write_texts(profile, "labels", &overview->label_keys, json);
	json_begin_array(json, "mappings");
	vec_for_each(mapping, &profile->mappings) {
		json_begin_object(json, NULL);
		json_text(json, "file", profile_text(profile, mapping->file));
		json_text(json, "build_id", profile_text(profile, mapping->build_id));
		json_end_object(json);
	}
	json_end_array(json);
	unsampled_write_json(profile_unsampled(profile), json);
	write_texts(profile, "comments", &profile->comments, json);
}
