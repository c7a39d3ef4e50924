#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "base/file.h"
#include "format/head.h"
#include "format/kineto.h"
#include "format/speedscope.h"
#include "format/spelling.h"
#include "profile/timeline.h"

/* Weights without a unit may be fractions, so they are read in thousandths until the end. */
#define PLAIN_DECIMALS 3

enum quantity {
	QUANTITY_PLAIN,
	QUANTITY_TIME,
	QUANTITY_SIZE,
};

static const struct unit {
	const char *name;
	enum quantity quantity;
	unsigned decimals;
} units[] = {
	{ "none", QUANTITY_PLAIN, PLAIN_DECIMALS }, { "", QUANTITY_PLAIN, PLAIN_DECIMALS },
	{ "nanoseconds", QUANTITY_TIME, 0 },	    { "microseconds", QUANTITY_TIME, 3 },
	{ "milliseconds", QUANTITY_TIME, 6 },	    { "seconds", QUANTITY_TIME, 9 },
	{ "bytes", .quantity = QUANTITY_SIZE },
};

struct reader {
	struct import *import;
	struct json_ref own; /* what ctprof adds to the top of its files */
	vec_u32 locations;   /* by a frame's index */
	bool has_starts;     /* a frame's line is where its function starts */
	bool has_slices;     /* some profile has events in time, so no time is taken for samples' */
	bool has_times;	     /* all have */
	int plain;	     /* the index of the type that is in thousandths, or -1 */
	int64_t start_ns, end_ns;
	size_t unclosed;

	/* Of the profile in hand. */
	unsigned decimals;
	int count, weight; /* indexes of types. The first may be -1 */
	uint32_t labels;
	vec_u32 open; /* the indexes of frames */
};

static void reader_deinit(struct reader *reader)
{
	vec_free(&reader->locations);
	vec_free(&reader->open);
}

static int64_t number_in(struct json_ref object, const char *key)
{
	int64_t number;

	return json_as_fixed(json_member(object, key), 0, &number) && number > 0 ? number : 0;
}

static const char *text_in(struct json_ref object, const char *key)
{
	return json_as_text(json_member(object, key));
}

static uint32_t read_frame(struct reader *reader, struct json_ref frame)
{
	const char *name = text_in(frame, "name"), *file = text_in(frame, "file");
	const char *object = text_in(frame, SPEEDSCOPE_EXTRA);
	struct source_place place = { *name ? name : "(anonymous)", .file = file };
	int64_t line = number_in(frame, "line");

	/* A frame with a column is of JavaScript. Others have the running line. */
	if (reader->has_starts || number_in(frame, "col")) {
		place.line = line;
		line = 0;
	}
	if (reader->own.value)
		return spelled_frame(reader->import, object, place, line);
	if (text_ends_with(file, ".py") || text_starts_with(file, "<frozen ") ||
	    !strcmp(file, "<string>"))
		object = KINETO_SCRIPT_OBJECT;
	/* For native code without lines, py-spy gives the library. */
	if (!line && !place.line &&
	    (text_ends_with(file, ".so") || strstr(path_base(file), ".so."))) {
		object = file;
		place.file = NULL;
	}
	return spelled_frame(reader->import, object, place, line);
}

/* Takes "WORD 12 " off the text. A thread's id in hex is not the kernel's. */
static int64_t take_id(const char **text, const char *word)
{
	char *end = NULL;

	if (!text_starts_with(*text, word))
		return NO_ID;
	const char *digits = *text + strlen(word);
	int64_t id = strtoll(digits, &end, 10);

	if (end == digits || (*end && *end != ' '))
		return NO_ID;
	*text = end + (*end == ' ');
	return id;
}

/* py-spy's names are `Process 12 Thread 13 "NAME"`, with or without the process. */
static uint32_t read_labels(struct reader *reader, struct json_ref one)
{
	struct profile *profile = reader->import->profile;
	const char *whole = text_in(one, "name"), *rest = whole;
	struct task task = UNKNOWN_TASK;

	if (reader->own.value)
		return spelled_labels(profile, text_in(one, SPEEDSCOPE_EXTRA));
	task.pid = take_id(&rest, "Process ");
	task.tid = take_id(&rest, "Thread ");
	bool is_quoted = *rest == '"' && rest[1] && text_ends_with(rest, "\"");
	AUTO_FREE char *name = is_quoted ? xstrndup(rest + 1, strlen(rest) - 2) : xstrdup(whole);

	task.thread = profile_string(profile, name);
	return import_task(reader->import, &task);
}

static const struct unit *unit_of(struct json_ref one)
{
	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (!strcmp(text_in(one, "unit"), units[i].name))
			return &units[i];
	return NULL;
}

static bool is_evented(struct json_ref one)
{
	return !strcmp(text_in(one, "type"), "evented");
}

static int add_type(struct reader *reader, const char *type, const char *unit)
{
	return (int)import_type(reader->import, type, unit);
}

static void choose_types(struct reader *reader, const struct unit *unit)
{
	const struct sample_kind *kind = &sample_kinds[reader->has_slices ? KIND_SLICE : KIND_CPU];
	const char *own_type = text_in(reader->own, "sample_type");
	struct profile *profile = reader->import->profile;

	reader->count = -1;
	reader->decimals = unit->decimals;
	if (*own_type) {
		reader->decimals = 0;
		reader->weight = add_type(reader, own_type, text_in(reader->own, "unit"));
	} else if (unit->quantity == QUANTITY_TIME) {
		reader->count = add_type(reader, kind->count_type, "count");
		reader->weight = add_type(reader, kind->amount_type, kind->unit);
	} else if (unit->quantity == QUANTITY_SIZE) {
		reader->weight = add_type(reader, "space", "bytes");
	} else {
		reader->weight = reader->plain = add_type(reader, "thousandths", "count");
	}
	if (!profile->default_sample_type)
		profile->default_sample_type = profile->sample_types.items[reader->weight].type;
}

static void add_sample(struct reader *reader, uint32_t stack, int64_t time_ns, int64_t count,
		       int64_t weight)
{
	if (!weight && (!count || reader->count < 0))
		return;
	int64_t *values =
		profile_add_sample(reader->import->profile,
				   (struct sample){ stack, reader->labels,
						    reader->has_times ? sample_time(time_ns) : 0 });

	values[reader->weight] = value_sum(values[reader->weight], weight);
	if (reader->count >= 0)
		values[reader->count] += count;
}

/* Negative for what is no index. Some writers spell every number with a point. */
static int64_t index_in(struct json_ref frame)
{
	int64_t tenths;

	return json_as_fixed(frame, 1, &tenths) && tenths % 10 == 0 ? tenths / 10 : -1;
}

static int read_index(const struct reader *reader, struct json_ref frame, uint32_t *index,
		      struct error *err)
{
	int64_t number = index_in(frame);

	if (number < 0 || (uint64_t)number >= reader->locations.count)
		return error_set(err, -EBADMSG, "\"%.20s\" is the index of none of the %zu frames",
				 json_as_text(frame), reader->locations.count);
	if (reader->open.count == MAX_STACK_DEPTH)
		return error_set(err, -EFBIG, "the stack is over the limit of %d frames",
				 MAX_STACK_DEPTH);
	*index = number;
	return 0;
}

static int open_frame(struct reader *reader, struct json_ref frame, uint32_t *stack,
		      struct error *err)
{
	uint32_t index = 0;
	int rc = read_index(reader, frame, &index, err);

	if (rc < 0)
		return rc;
	vec_push(&reader->open, index);
	*stack =
		profile_push_frame(reader->import->profile, *stack, reader->locations.items[index]);
	return 0;
}

static int read_sample(struct reader *reader, struct json_ref frames, struct json_ref weight,
		       struct error *err)
{
	uint32_t stack = 0;
	int64_t value = 0;
	int rc = 0;

	if (!json_is(frames, JSON_ARRAY))
		return error_set(err, -EBADMSG, "it is no list of frames");
	if (!json_as_fixed(weight, reader->decimals, &value) || value < 0)
		return error_set(err, -EBADMSG, "it has no valid weight");
	reader->open.count = 0;
	json_for_each(frame, frames)
		rc = rc ?: open_frame(reader, frame, &stack, err);
	add_sample(reader, stack, 0, !reader->has_slices, value);
	return rc ?: import_check_size(reader->import, err);
}

static int read_samples(struct reader *reader, struct json_ref one, struct error *err)
{
	struct json_ref samples = json_member(one, "samples"),
			weights = json_member(one, "weights");
	struct json_ref weight = { 0 };
	size_t number = 0;

	if (!json_is(samples, JSON_ARRAY) || !json_is(weights, JSON_ARRAY))
		return error_set(err, -EBADMSG, "it lacks its samples or weights");
	json_for_each(sample, samples) {
		int rc = read_sample(reader, sample, weight = json_next(weights, weight), err);

		number++;
		if (rc < 0)
			return error_set(err, rc, "sample %zu: %s", number, err->text);
	}
	if (json_next(weights, weight).value)
		return error_set(err, -EBADMSG, "it has more weights than its %zu samples", number);
	return 0;
}

/* Where an evented profile has got to. */
struct moment {
	int64_t at;
	uint32_t stack;
	bool is_new; /* the innermost frame has just been opened */
};

static void advance(struct reader *reader, struct moment *now, int64_t at)
{
	if (now->stack)
		add_sample(reader, now->stack, now->at, now->is_new, at - now->at);
	reader->start_ns = MIN(reader->start_ns, at);
	reader->end_ns = MAX(reader->end_ns, at);
	now->at = at;
}

static int read_event(struct reader *reader, struct json_ref event, struct moment *now,
		      struct error *err)
{
	struct json_ref frame = json_member(event, "frame");
	const char *type = text_in(event, "type");
	int64_t at = 0;

	if (!json_as_fixed(json_member(event, "at"), reader->decimals, &at))
		return error_set(err, -EBADMSG, "it has no valid time");
	if (at < now->at)
		return error_set(err, -EBADMSG, "it is earlier than the one before it");
	advance(reader, now, at);
	now->is_new = !strcmp(type, "O");
	if (now->is_new)
		return open_frame(reader, frame, &now->stack, err);
	if (strcmp(type, "C") != 0)
		return error_set(err, -EBADMSG, "its type is neither O nor C");
	if (!reader->open.count || index_in(frame) != reader->open.items[--reader->open.count])
		return error_set(err, -EBADMSG, "it closes a frame that is not the innermost");
	now->stack = profile_stack(reader->import->profile, now->stack).caller;
	return 0;
}

static int read_events(struct reader *reader, struct json_ref one, struct error *err)
{
	struct json_ref events = json_member(one, "events");
	struct moment now = { .at = INT64_MIN };
	size_t number = 0;
	int64_t at;

	if (!json_is(events, JSON_ARRAY))
		return error_set(err, -EBADMSG, "it lacks its events");
	if (json_as_fixed(json_member(one, "startValue"), reader->decimals, &at))
		reader->start_ns = MIN(reader->start_ns, at);
	reader->open.count = 0;
	json_for_each(event, events) {
		int rc = read_event(reader, event, &now, err)
				 ?: import_check_size(reader->import, err);

		number++;
		if (rc < 0)
			return error_set(err, rc, "event %zu: %s", number, err->text);
	}
	if (json_as_fixed(json_member(one, "endValue"), reader->decimals, &at))
		advance(reader, &now, MAX(at, now.at));
	reader->unclosed += reader->open.count;
	return 0;
}

static int read_profile(struct reader *reader, struct json_ref one, struct error *err)
{
	const struct unit *unit = unit_of(one);

	if (!is_evented(one) && strcmp(text_in(one, "type"), "sampled") != 0)
		return error_set(err, -EBADMSG, "its type is neither sampled nor evented");
	if (!unit)
		return error_set(err, -EBADMSG, "its unit \"%.40s\" is none of speedscope's",
				 text_in(one, "unit"));
	choose_types(reader, unit);
	reader->labels = read_labels(reader, one);
	return is_evented(one) ? read_events(reader, one, err) : read_samples(reader, one, err);
}

/* As for folded stacks, fractions are rounded once equal stacks have been added up. */
static void round_plain_weights(struct reader *reader)
{
	struct profile *profile = reader->import->profile;
	uint32_t exact = profile->sample_types.items[reader->plain].type;
	bool has_fractions = false;

	vec_for_each(sample, &profile->samples)
		has_fractions |= profile_values(profile, sample)[reader->plain] % 1000 != 0;
	/* Sampled time has counted its own samples. */
	const char *name = profile_find_type(profile, "samples") < 0 ? "samples" : "weight";
	int rounded = has_fractions ? add_type(reader, name, "count") : reader->plain;

	profile->sample_types.items[rounded].type = profile_string(profile, name);
	if (profile->default_sample_type == exact)
		profile->default_sample_type = profile_string(profile, name);
	vec_for_each(sample, &profile->samples) {
		int64_t *values = profile_values(profile, sample);

		values[rounded] = llroundl((long double)values[reader->plain] / 1000);
	}
	if (has_fractions)
		import_note(reader->import, "fractional weights were rounded. --sample-type "
					    "thousandths has them to three places");
}

static void finish(struct reader *reader)
{
	struct profile *profile = reader->import->profile;

	if (reader->plain >= 0)
		round_plain_weights(reader);
	if (!profile->sample_types.count)
		add_type(reader, "samples", "count");
	if (reader->unclosed)
		import_note(reader->import, "%zu frame%s never closed, and end with their profile",
			    reader->unclosed, reader->unclosed == 1 ? " was" : "s were");
	if (!reader->has_times || reader->start_ns > reader->end_ns)
		return;
	profile->time_ns = MAX(reader->start_ns, 0);
	profile->duration_ns = MAX(reader->end_ns - profile->time_ns, 0);
	profile_sort_by_time(profile);
}

bool speedscope_is_json(struct json_ref top)
{
	return json_is(json_member(top, "profiles"), JSON_ARRAY) &&
	       json_is(json_member(json_member(top, "shared"), "frames"), JSON_ARRAY);
}

int speedscope_from_json(struct import *import, struct json_ref top, struct error *err)
{
	SCOPED(reader_deinit)
	struct reader reader = { import,
				 json_member(top, SPEEDSCOPE_EXTRA),
				 .has_times = true,
				 .plain = -1,
				 .start_ns = INT64_MAX,
				 .end_ns = INT64_MIN };
	struct json_ref profiles = json_member(top, "profiles");
	struct json_ref frames = json_member(json_member(top, "shared"), "frames");
	size_t number = 0;

	if (!speedscope_is_json(top))
		return error_set(err, -EBADMSG, "it is JSON, but lacks profiles or shared.frames");
	reader.has_starts =
		reader.own.value || text_starts_with(text_in(top, "exporter"), "pyinstrument");
	json_for_each(frame, frames)
		vec_push(&reader.locations, read_frame(&reader, frame));
	json_for_each(one, profiles) {
		const struct unit *unit = unit_of(one);
		bool is_slices = is_evented(one) && unit && unit->quantity == QUANTITY_TIME;

		reader.has_slices |= is_slices;
		reader.has_times &= is_slices && !reader.own.value;
	}
	json_for_each(one, profiles) {
		int rc = read_profile(&reader, one, err);

		number++;
		if (rc < 0)
			return error_set(err, rc, "in profile %zu, %s", number, err->text);
	}
	finish(&reader);
	return 0;
}

int speedscope_read(struct import *import, struct error *err)
{
	SCOPED(json_document_deinit) struct json_document document = { 0 };
	int rc = json_read(import->input, NULL, NULL, &document, err);

	return rc ?: speedscope_from_json(import, json_top(&document), err);
}

/* Any other object goes to the reader of traces, which hands one of these back. */
bool speedscope_matches(struct bytes head)
{
	static const char schema[] = "speedscope.app/file-format-schema";

	return head_has_first_key(head, (const char *[]){ "shared", "profiles",
							  "activeProfileIndex", NULL }) ||
	       (head_has_first_key(
			head, (const char *[]){ "$schema", "exporter", "version", "name", NULL }) &&
		memmem(head.data, head.size, schema, strlen(schema)));
}
