#include <errno.h>
#include <inttypes.h>

#include "format/speedscope.h"
#include "format/spelling.h"
#include "profile/libtype.h"
#include "profile/timeline.h"

#define SCHEMA "https://www.speedscope.app/file-format-schema.json"

struct entry {
	uint32_t stack;
	int64_t weight;
};

/* One of the file's profiles. speedscope shows one at a time. */
struct thread {
	struct task task;
	VEC(struct entry) entries;
	int64_t total;
	size_t number;
};

struct writer {
	const struct profile *profile;
	const struct measure *measure;
	struct json json;
	struct frame_table frames;
	struct intmap numbers; /* of the frames that are used, by their ids */
	vec_u32 used, objects; /* in step: a frame's id, and the string of its object */
	VEC(struct thread) threads;
	vec_u32 pending;
};

static void writer_deinit(struct writer *writer)
{
	vec_for_each(thread, &writer->threads)
		vec_free(&thread->entries);
	vec_free(&writer->threads);
	frame_table_deinit(&writer->frames);
	intmap_deinit(&writer->numbers);
	vec_free(&writer->used);
	vec_free(&writer->objects);
	vec_free(&writer->pending);
}

static int heaviest_first(const void *left, const void *right)
{
	const struct thread *a = left, *b = right;

	return ORDER(b->total, a->total) ?: ORDER(a->number, b->number);
}

static void add_entry(struct thread *thread, struct entry entry)
{
	struct entry *last =
		thread->entries.count ? &thread->entries.items[thread->entries.count - 1] : NULL;

	thread->total = value_sum(thread->total, entry.weight);
	if (last && last->stack == entry.stack)
		last->weight = value_sum(last->weight, entry.weight);
	else
		vec_push(&thread->entries, entry);
}

static int find_threads(struct writer *writer, struct error *err)
{
	const struct profile *profile = writer->profile;
	AUTO_FREE struct task *tasks = profile_tasks(profile);
	SCOPED(pool_deinit) struct pool keys = { 0 };
	AUTO_VEC vec_u32 order = { 0 };

	profile_order_by_time(profile, &order);
	vec_for_each(index, &order) {
		const struct sample *sample = &profile->samples.items[*index];
		int64_t weight = measure_of(writer->measure, profile, sample);
		struct task task = tasks[sample->labels];
		int64_t key[] = {
			task.pid, task.tid, task.comm, task.thread, task.host, task.rank
		};

		if (weight < 0)
			return error_set(err, -EINVAL, "speedscope cannot hold negative values");
		if (!weight)
			continue;
		size_t number = pool_intern(&keys, key, sizeof(key));
		struct thread *thread = vec_slot(&writer->threads, number - 1);

		thread->task = task;
		thread->number = number;
		add_entry(thread, (struct entry){ sample->stack, weight });
	}
	/* speedscope cannot open a file that has no profile. */
	if (!writer->threads.count)
		vec_push(&writer->threads, (struct thread){ .task = UNKNOWN_TASK });
	vec_sort(&writer->threads, heaviest_first);
	return 0;
}

static void write_frame_index(struct writer *writer, uint32_t frame, const char *object)
{
	uint32_t number = intmap_number(&writer->numbers, frame);

	if (number > writer->used.count) {
		vec_push(&writer->used, frame);
		vec_push(&writer->objects, pool_intern_text(&writer->frames.texts, object));
	}
	json_integer(&writer->json, NULL, number - 1);
}

static void write_stack(struct writer *writer, uint32_t stack)
{
	const struct profile *profile = writer->profile;

	json_begin_array(&writer->json, NULL);
	if (!stack)
		write_frame_index(writer, frame_table_plain(&writer->frames, NO_STACK_NAME, ""),
				  "");
	for (; stack; stack = profile_stack(profile, stack).caller)
		vec_push(&writer->pending, profile_leaf(profile, stack));
	while (writer->pending.count) {
		uint32_t location = writer->pending.items[--writer->pending.count];
		const char *object =
			location_mapping_name(profile, profile_location(profile, location));
		struct frame_list list = frame_table_location(&writer->frames, location);

		for (size_t i = 0; i < list.count; i++)
			write_frame_index(writer, list.ids[i], i ? "[inlined]" : object);
	}
	json_end_array(&writer->json);
}

static void put_part(FILE *to, const char *word, const char *name, int64_t id)
{
	if (!*name && id == NO_ID)
		return;
	fprintf(to, "%s%s%s", ftell(to) ? ", " : "", word, name);
	if (id != NO_ID)
		fprintf(to, *name ? " (%" PRId64 ")" : "%" PRId64, id);
}

static void write_task(struct writer *writer, const struct task *task)
{
	const struct profile *profile = writer->profile;
	AUTO(profile_free) struct profile *scratch = profile_new();
	struct task copy = { task->pid, task->tid, .cpu = NO_ID };
	AUTO_FREE char *name = NULL;
	size_t size = 0;
	FILE *to = xopen_memstream(&name, &size);

	put_part(to, "", profile_text(profile, task->host), NO_ID);
	put_part(to, "rank ", profile_text(profile, task->rank), NO_ID);
	put_part(to, "process ", profile_text(profile, task->comm), task->pid);
	put_part(to, "thread ", profile_text(profile, task->thread), task->tid);
	fclose(to);
	json_text(&writer->json, "name", *name ? name : writer->measure->type);

	copy.comm = profile_string(scratch, profile_text(profile, task->comm));
	copy.thread = profile_string(scratch, profile_text(profile, task->thread));
	copy.host = profile_string(scratch, profile_text(profile, task->host));
	copy.rank = profile_string(scratch, profile_text(profile, task->rank));
	AUTO_FREE char *labels = spell_labels(scratch, profile_intern_task(scratch, &copy));

	json_text(&writer->json, SPEEDSCOPE_EXTRA, labels);
}

static const char *unit_name(const char *unit)
{
	static const char *const times[] = { "nanoseconds", "microseconds", "milliseconds",
					     "seconds" };

	for (size_t i = 0; i < ARRAY_SIZE(times); i++)
		if (unit_in_nanoseconds(unit) == unit_in_nanoseconds(times[i]))
			return times[i];
	return unit_in_bytes(unit) == 1 ? "bytes" : "none";
}

static void write_thread(struct writer *writer, const struct thread *thread)
{
	struct json *json = &writer->json;

	json_begin_object(json, NULL);
	json_text(json, "type", "sampled");
	write_task(writer, &thread->task);
	json_text(json, "unit", unit_name(writer->measure->unit));
	json_integer(json, "startValue", 0);
	json_integer(json, "endValue", thread->total);
	json_begin_array(json, "samples");
	vec_for_each(entry, &thread->entries)
		write_stack(writer, entry->stack);
	json_end_array(json);
	json_begin_array(json, "weights");
	vec_for_each(entry, &thread->entries)
		json_integer(json, NULL, entry->weight);
	json_end_array(json);
	json_end_object(json);
}

static void write_frames(struct writer *writer)
{
	struct json *json = &writer->json;

	json_begin_object(json, "shared");
	json_begin_array(json, "frames");
	for (size_t i = 0; i < writer->used.count; i++) {
		const struct frame *frame = frame_table_get(&writer->frames, writer->used.items[i]);
		const char *object = frame_table_text(&writer->frames, writer->objects.items[i]);

		json_begin_object(json, NULL);
		json_text(json, "name", frame_table_text(&writer->frames, frame->name));
		if (frame->file)
			json_text(json, "file", frame_table_text(&writer->frames, frame->file));
		if (frame->file && (frame->line || text_starts_with(object, V8_MAPPING_PREFIX)))
			json_integer(json, "line",
				     frame->line + text_starts_with(object, V8_MAPPING_PREFIX));
		if (*object)
			json_text(json, SPEEDSCOPE_EXTRA, object);
		json_end_object(json);
	}
	json_end_array(json);
	json_end_object(json);
}

int speedscope_write(const struct profile *profile, const struct measure *measure, FILE *to,
		     struct error *err)
{
	SCOPED(writer_deinit)
	struct writer writer = { profile, measure, .frames.profile = profile };
	struct json *json = &writer.json;
	int rc = find_threads(&writer, err);

	if (rc < 0)
		return rc;
	json_init(json, to, false);
	json_begin_object(json, NULL);
	json_text(json, "$schema", SCHEMA);
	json_text(json, "exporter", "ctprof@" CTPROF_VERSION);
	json_begin_object(json, SPEEDSCOPE_EXTRA);
	json_text(json, "sample_type", measure->type);
	json_text(json, "unit", measure->unit);
	json_end_object(json);
	json_begin_array(json, "profiles");
	vec_for_each(thread, &writer.threads)
		write_thread(&writer, thread);
	json_end_array(json);
	write_frames(&writer);
	json_end_object(json);
	json_deinit(json);
	fputc('\n', to);
	return 0;
}
