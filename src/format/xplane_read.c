#include "format/xplane.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/parse.h"
#include "format/kineto.h"
#include "format/wire.h"
#include "profile/timeline.h"

/* XProf sums up a device's streams on further lines, with ids from here up. */
#define FIRST_DERIVED_LINE 0xdeadbeef
#define DERIVED_LINES 1024

/* Events share their texts, so a small file can spell out to any amount of arguments. */
#define MAX_ARGUMENT_LENGTH 1024
#define MAX_ARGUMENTS_SIZE ((uint64_t)2 << 30)
#define MAX_SCOPE_LENGTH 4096

#define MAX_NAMES 10000000
#define MAX_TOLD_ERRORS 5

const char *const xplane_stat_names[XSTAT_COUNT] = {
	[XSTAT_OTHER] = "",
	[XSTAT_START_TIME] = "profile_start_time",
	[XSTAT_STOP_TIME] = "profile_stop_time",
	[XSTAT_PROCESS_ID] = "process_id",
	[XSTAT_MODEL] = "gpu_device_name",
	[XSTAT_VENDOR] = "device_vendor",
	[XSTAT_CORRELATION] = "correlation_id",
	[XSTAT_MODULE] = "hlo_module",
	[XSTAT_SCOPES] = "name",
	[XSTAT_OPERATOR] = "tf_op",
	[XSTAT_CATEGORY] = "ctprof.category",
	[XSTAT_GROUP] = "ctprof.process_group",
	[XSTAT_INPUT] = "ctprof.input",
	[XSTAT_PID] = "ctprof.process",
	[XSTAT_OWN_PID] = "ctprof.pid",
	[XSTAT_TID] = "ctprof.tid",
	[XSTAT_THREAD] = "ctprof.thread",
	[XSTAT_PROCESS_FIELDS] = "ctprof.comm",
	"ctprof.process_labels",
	"ctprof.rank",
	"ctprof.host",
	"ctprof.device",
	"ctprof.model",
	[XSTAT_LINK_FIELDS] = "ctprof.scope",
	"ctprof.stack",
	"ctprof.labels",
};

struct stats {
	uint32_t present; /* a bit for each */
	int64_t numbers[XSTAT_COUNT];
	uint32_t texts[XSTAT_COUNT];
};

struct name {
	uint32_t text;
	enum xplane_stat stat; /* if it is a stat's */
	uint32_t stats;	       /* if it is an event's, and has any that matter: from 1 */
};

struct names {
	struct intmap ids; /* indexes, from 1 */
	VEC(struct name) list;
};

struct plane {
	struct bytes bytes;
	uint32_t name, device;
	uint32_t process; /* its track, once it has one */
	struct names event_names, stat_names;
	VEC(struct stats) shared_stats; /* the first is empty */
	struct stats stats;
};

struct line_of_events {
	int64_t id, start_ns, stream;
	uint32_t name, track;
	bool is_derived;
};

struct reader {
	struct import *import;
	struct slices *slices;
	struct bytes file;
	const uint8_t *damage; /* the first field that makes no sense */
	int64_t base_ns, first_ns, last_ns;
	uint32_t host, plane_count;
	struct intmap scopes; /* their texts, by module and scopes */
	uint64_t arguments_size;
};

static bool next_field(struct reader *reader, struct cursor *c, struct wire_field *field)
{
	size_t start = c->at;
	bool has_next = !reader->damage && wire_next(c, field);

	if (c->failed && !reader->damage)
		reader->damage = c->bytes.data + start;
	return has_next;
}

/* A field of another type than it should have reads as 0, or as empty. */
#define for_each_field(field, reader, message)                                                     \
	for (struct wire_field field, *once = &field; once; once = NULL)                           \
		for (struct cursor rest = cursor_at(message, 0); next_field(reader, &rest, &field);)

static struct wire_field find_field(struct reader *reader, struct bytes message, uint64_t number)
{
	for_each_field(field, reader, message)
		if (field.number == number)
			return field;
	return (struct wire_field){ 0 };
}

static uint32_t intern(struct reader *reader, struct bytes text)
{
	return text.size ? pool_intern(&reader->slices->strings, text.data,
				       strnlen((const char *)text.data, text.size))
			 : 0;
}

static struct name name_of(const struct names *names, uint64_t id)
{
	uint32_t index = intmap_get(&names->ids, id);

	return index ? names->list.items[index - 1] : (struct name){ 0 };
}

static bool has(const struct stats *stats, enum xplane_stat stat)
{
	return stats->present & 1u << stat;
}

/* Returns its name, and its value in `value`. */
static struct name read_stat(struct reader *reader, const struct plane *plane, struct bytes stat,
			     struct wire_field *value)
{
	uint64_t id = 0;

	*value = (struct wire_field){ 0 };
	for_each_field(field, reader, stat)
		if (field.number == XSTAT_NAME_ID)
			id = field.value;
		else
			*value = field;
	return name_of(&plane->stat_names, id);
}

static uint32_t text_of(struct reader *reader, const struct plane *plane, struct wire_field value)
{
	if (value.number == XSTAT_TEXT_ID)
		return name_of(&plane->stat_names, value.value).text;
	return value.number == XSTAT_TEXT ? intern(reader, value.bytes) : 0;
}

static void take_stat(struct reader *reader, const struct plane *plane, struct bytes bytes,
		      struct stats *stats)
{
	struct wire_field value;
	enum xplane_stat stat = read_stat(reader, plane, bytes, &value).stat;

	if (!stat)
		return;
	stats->present |= 1u << stat;
	stats->numbers[stat] = (int64_t)value.value;
	stats->texts[stat] = text_of(reader, plane, value);
}

/* Returns the entry's value. */
static struct bytes add_name(struct reader *reader, struct names *names, struct bytes entry)
{
	struct bytes value = find_field(reader, entry, XMAP_VALUE).bytes;

	vec_push(&names->list,
		 (struct name){
			 .text = intern(reader, find_field(reader, value, XNAME_NAME).bytes) });
	intmap_put(&names->ids, find_field(reader, entry, XMAP_KEY).value, names->list.count);
	return value;
}

static void add_stat_name(struct reader *reader, struct plane *plane, struct bytes entry)
{
	add_name(reader, &plane->stat_names, entry);
	struct name *name = &plane->stat_names.list.items[plane->stat_names.list.count - 1];

	for (enum xplane_stat stat = XSTAT_OTHER + 1; stat < XSTAT_COUNT; stat++)
		if (!strcmp(slices_text(reader->slices, name->text), xplane_stat_names[stat]))
			name->stat = stat;
}

static void add_event_name(struct reader *reader, struct plane *plane, struct bytes entry)
{
	struct bytes value = add_name(reader, &plane->event_names, entry);
	struct name *name = &plane->event_names.list.items[plane->event_names.list.count - 1];
	struct stats stats = { 0 };

	/* On a TPU, the name is a whole instruction: `%fusion = f32[8] ...`. */
	if (strchr("%", *slices_text(reader->slices, name->text)))
		name->text = intern(reader, find_field(reader, value, XNAME_DISPLAY_NAME).bytes)
				     ?: name->text;
	for_each_field(field, reader, value)
		if (field.number == XNAME_STATS)
			take_stat(reader, plane, field.bytes, &stats);
	if (!stats.present)
		return;
	name->stats = plane->shared_stats.count ?: 1;
	*vec_slot(&plane->shared_stats, name->stats) = stats;
}

static void plane_deinit(struct plane *plane)
{
	intmap_deinit(&plane->event_names.ids);
	vec_free(&plane->event_names.list);
	intmap_deinit(&plane->stat_names.ids);
	vec_free(&plane->stat_names.list);
	vec_free(&plane->shared_stats);
}

/* The number that follows a prefix, or -1. */
static int64_t number_after(const struct reader *reader, uint32_t string, const char *prefix)
{
	struct pool_entry name = pool_get(&reader->slices->strings, string);
	int64_t number;

	if (name.size <= strlen(prefix) || !text_starts_with(name.bytes, prefix))
		return -1;
	const char *digits = (const char *)name.bytes + strlen(prefix);

	return parse_fixed(digits, strspn(digits, "0123456789"), 0, &number) ? number : -1;
}

static int open_plane(struct reader *reader, struct plane *plane, struct error *err)
{
	size_t names = 0;

	for_each_field(field, reader, plane->bytes) {
		names += field.number == XPLANE_STAT_NAMES || field.number == XPLANE_EVENT_NAMES;
		if (names > MAX_NAMES)
			return error_set(err, -EFBIG, "a plane is over the limit of %d names",
					 MAX_NAMES);
		if (field.number == XPLANE_NAME)
			plane->name = intern(reader, field.bytes);
		else if (field.number == XPLANE_STAT_NAMES)
			add_stat_name(reader, plane, field.bytes);
	}
	for_each_field(field, reader, plane->bytes)
		if (field.number == XPLANE_EVENT_NAMES)
			add_event_name(reader, plane, field.bytes);
		else if (field.number == XPLANE_STATS)
			take_stat(reader, plane, field.bytes, &plane->stats);
	int64_t ordinal = number_after(reader, plane->name, XPLANE_GPU_PREFIX);

	plane->device = ordinal < 0 ? 0 : kineto_device(reader->slices, ordinal);
	return 0;
}

static uint32_t process_of(struct reader *reader, struct plane *plane)
{
	struct slices *slices = reader->slices;
	bool has_pid = has(&plane->stats, XSTAT_PROCESS_ID) && !plane->device;

	if (plane->process)
		return plane->process;
	size_t before = slices->tracks.count;
	int64_t pid = has_pid ? plane->stats.numbers[XSTAT_PROCESS_ID]
			      : FIRST_NAMED_ID + (int64_t)reader->plane_count;

	plane->process = slices_intern_track(slices, pid, TRACK_OF_PROCESS);
	if (plane->process <= before)
		plane->process = slices_add_spare_track(slices, 0);
	slices_track(slices, plane->process)->name = plane->name;
	slices_track(slices, plane->process)->host = reader->host;
	return plane->process;
}

static uint32_t own_track(struct reader *reader, const struct stats *stats)
{
	struct slices *slices = reader->slices;
	uint32_t id = slices_intern_track(slices, stats->numbers[XSTAT_PID],
					  MAX(stats->numbers[XSTAT_TID], TRACK_OF_PROCESS + 1));
	struct track *process = slices_track(slices, slices_track(slices, id)->process);

	slices_track(slices, id)->name = stats->texts[XSTAT_THREAD];
	process->own_id = stats->numbers[XSTAT_OWN_PID];
	for (size_t i = 0; process_fields[i].key; i++)
		*text_field_in(process, &process_fields[i]) =
			stats->texts[XSTAT_PROCESS_FIELDS + i];
	slices_note_origin(slices, process);
	return id;
}

/* Some lines have a hash for an id, which no viewer takes as that of a thread. */
static uint32_t track_of(struct reader *reader, struct plane *plane,
			 const struct line_of_events *line, const struct stats *stats)
{
	struct slices *slices = reader->slices;

	if (has(stats, XSTAT_PID))
		return own_track(reader, stats);
	uint32_t process = process_of(reader, plane);
	uint32_t id =
		line->id >= 0 && line->id < FIRST_SPARE_ID
			? slices_intern_track(slices, slices_track(slices, process)->pid, line->id)
			: slices_add_spare_track(slices, process);

	slices_track(slices, id)->name = line->name;
	return id;
}

static void name_device(struct reader *reader, const struct plane *plane, struct track *process)
{
	struct slices *slices = reader->slices;
	const uint32_t *texts = plane->stats.texts;
	AUTO_FREE char *by_vendor = xasprintf("%s GPU", slices_text(slices, texts[XSTAT_VENDOR]));

	process->device = plane->device;
	process->labels = kineto_device_labels(slices, plane->device);
	process->model =
		texts[XSTAT_MODEL] ?: (texts[XSTAT_VENDOR] ? slices_string(slices, by_vendor) : 0);
}

/* XLA's module, and then JAX's or TensorFlow's scopes, such as `jit(step)/jvp(a/b)/dot`. */
static uint32_t scope_of(struct reader *reader, const struct stats *stats)
{
	struct slices *slices = reader->slices;
	uint32_t module = stats->texts[XSTAT_MODULE], scopes = stats->texts[XSTAT_SCOPES];

	if (!scopes && strcmp(slices_text(slices, stats->texts[XSTAT_OPERATOR]), "XlaModule:") != 0)
		scopes = stats->texts[XSTAT_OPERATOR];
	uint64_t key = (uint64_t)module << 32 | scopes;
	int depth = 0;

	if (!key || intmap_get(&reader->scopes, key))
		return intmap_get(&reader->scopes, key);
	AUTO_FREE char *text =
		xasprintf("%.*s\n%.*s", MAX_SCOPE_LENGTH, slices_text(slices, module),
			  MAX_SCOPE_LENGTH, slices_text(slices, scopes));

	for (char *at = text; *at; at++) {
		depth += (*at == '(') - (*at == ')');
		if (*at == '/' && depth <= 0)
			*at = '\n';
	}
	intmap_put(&reader->scopes, key, slices_string(slices, text));
	return intmap_get(&reader->scopes, key);
}

static enum slice_role role_of(struct reader *reader, const struct plane *plane,
			       const struct line_of_events *line, const struct stats *stats)
{
	enum slice_role told =
		kineto_role(slices_text(reader->slices, stats->texts[XSTAT_CATEGORY]));
	bool has_correlation = has(stats, XSTAT_CORRELATION);

	if (!plane->device && (told == SLICE_IDLE || told == SLICE_ON_DEVICE))
		return told;
	if (!plane->device)
		return has_correlation ? SLICE_LAUNCH : SLICE_ON_HOST;
	return !line->is_derived &&
			       (line->stream >= 0 || has_correlation || told == SLICE_OPERATION)
		       ? SLICE_OPERATION
		       : SLICE_ON_DEVICE;
}

static void add_link(struct reader *reader, const struct plane *plane,
		     const struct line_of_events *line, const struct stats *stats,
		     struct slice *slice)
{
	struct slices *slices = reader->slices;
	struct slice_link link = { .stream = -1, .group = stats->texts[XSTAT_GROUP] };
	const char *category = KINETO_LAUNCH;

	if (has(stats, XSTAT_CORRELATION))
		link.correlation =
			(stats->numbers[XSTAT_CORRELATION] & (PARSE_FIXED_LIMIT / 2 - 1)) + 1;
	for (size_t i = 0; link_fields[i].key; i++)
		*text_field_in(&link, &link_fields[i]) = stats->texts[XSTAT_LINK_FIELDS + i];
	if (slice->role == SLICE_OPERATION) {
		link.stream = line->stream;
		link.scope = link.scope ?: scope_of(reader, stats);
		category = kineto_operation_category(slices_text(slices, slice->name));
		if (!slices_process(slices, slice)->device)
			name_device(reader, plane, slices_process(slices, slice));
	}
	slice->category = slice->category ?: slices_string(slices, category);
	slice->link = slices_add_link(slices, link);
}

static bool put_argument(struct reader *reader, const struct plane *plane, struct bytes stat,
			 struct json *json)
{
	struct wire_field value;
	struct name name = read_stat(reader, plane, stat, &value);
	AUTO_FREE char *key = xstrndup(slices_text(reader->slices, name.text), MAX_ARGUMENT_LENGTH);
	AUTO_FREE char *text = xstrndup(slices_text(reader->slices, text_of(reader, plane, value)),
					MAX_ARGUMENT_LENGTH);
	double real;

	if (name.stat == XSTAT_CORRELATION || name.stat >= XSTAT_CATEGORY)
		return false;
	memcpy(&real, &value.value, sizeof(real));
	if (value.number == XSTAT_DOUBLE)
		json_number(json, key, real);
	else if (value.number == XSTAT_SIGNED || value.number == XSTAT_UNSIGNED)
		json_integer(json, key, (int64_t)value.value);
	else
		json_text(json, key, text);
	reader->arguments_size += strlen(key) + strlen(text);
	return true;
}

static uint32_t read_arguments(struct reader *reader, const struct plane *plane, struct bytes event)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *to = xopen_memstream(&text, &size);
	struct json json;
	bool has_any = false;

	json_init(&json, to, false);
	json_begin_object(&json, NULL);
	for_each_field(field, reader, event)
		if (field.number == XEVENT_STATS && reader->arguments_size <= MAX_ARGUMENTS_SIZE)
			has_any |= put_argument(reader, plane, field.bytes, &json);
	json_end_object(&json);
	json_deinit(&json);
	fclose(to);
	return has_any ? slices_string(reader->slices, text) : 0;
}

static void read_event(struct reader *reader, struct plane *plane, struct line_of_events *line,
		       struct bytes event)
{
	struct name name =
		name_of(&plane->event_names, find_field(reader, event, XEVENT_NAME_ID).value);
	struct stats stats = *vec_slot(&plane->shared_stats, name.stats);
	int64_t offset_ps = 0, duration_ps = 0;

	for_each_field(field, reader, event) {
		if (field.number == XEVENT_OCCURRENCES)
			return;
		if (field.number == XEVENT_OFFSET_PS)
			offset_ps = (int64_t)field.value;
		else if (field.number == XEVENT_DURATION_PS)
			duration_ps = MAX((int64_t)field.value, 0);
		else if (field.number == XEVENT_STATS)
			take_stat(reader, plane, field.bytes, &stats);
	}
	line->track = line->track ?: track_of(reader, plane, line, &stats);
	/* Both ends are rounded, so that what nests goes on doing so. */
	struct slice slice = {
		line->start_ns + offset_ps / 1000,
		duration_ps / 1000 + MAX((offset_ps % 1000 + duration_ps % 1000) / 1000, 0),
		line->track,
		name.text,
		stats.texts[XSTAT_CATEGORY],
		.input = stats.numbers[XSTAT_INPUT] & MAX_SLICE_INPUT,
		.role = role_of(reader, plane, line, &stats),
	};

	if (slice.role != SLICE_ON_HOST && slice.role != SLICE_ON_DEVICE)
		add_link(reader, plane, line, &stats, &slice);
	if (!reader->import->drops_events && find_field(reader, event, XEVENT_STATS).number)
		slice.arguments = read_arguments(reader, plane, event);
	reader->slices->next_input = MAX(reader->slices->next_input, slice.input + 1u);
	reader->first_ns = MIN(reader->first_ns, slice.start_ns);
	reader->last_ns = MAX(reader->last_ns, slice.start_ns + slice.duration_ns);
	vec_push(&reader->slices->list, slice);
}

static int64_t bounded(uint64_t time_ns)
{
	return MIN(MAX((int64_t)time_ns, -PARSE_FIXED_LIMIT / 2), PARSE_FIXED_LIMIT);
}

static int read_line(struct reader *reader, struct plane *plane, struct bytes bytes,
		     struct error *err)
{
	struct line_of_events line = { 0 };

	for_each_field(field, reader, bytes)
		if (field.number == XLINE_ID)
			line.id = (int64_t)field.value;
		else if (field.number == XLINE_NAME)
			line.name = intern(reader, field.bytes);
		else if (field.number == XLINE_START_NS)
			line.start_ns = bounded(field.value);
	/* Older files count from the epoch. */
	if (line.start_ns < EARLIEST_DATE_NS)
		line.start_ns = bounded(line.start_ns + reader->base_ns);
	line.stream = number_after(reader, line.name, XPLANE_STREAM_PREFIX);
	line.is_derived = (uint64_t)line.id - FIRST_DERIVED_LINE < DERIVED_LINES;
	for_each_field(field, reader, bytes) {
		if (field.number == XLINE_EVENTS)
			read_event(reader, plane, &line, field.bytes);
		if (import_check_size(reader->import, err) < 0)
			return -EFBIG;
	}
	if (reader->arguments_size > MAX_ARGUMENTS_SIZE)
		return error_set(err, -EFBIG, "its events' stats are over the limit of 2 GB");
	return 0;
}

static bool is_task_plane(struct reader *reader, struct bytes plane)
{
	struct bytes name = find_field(reader, plane, XPLANE_NAME).bytes;

	return name.size == strlen(XPLANE_TASK) && bytes_start_with(name, XPLANE_TASK);
}

static int read_plane(struct reader *reader, struct bytes bytes, struct error *err)
{
	SCOPED(plane_deinit) struct plane plane = { .bytes = bytes };
	int rc = open_plane(reader, &plane, err);

	reader->plane_count++;
	if (has(&plane.stats, XSTAT_START_TIME) && is_task_plane(reader, bytes)) {
		reader->first_ns = reader->base_ns = bounded(plane.stats.numbers[XSTAT_START_TIME]);
		reader->last_ns =
			MAX(reader->base_ns, bounded(plane.stats.numbers[XSTAT_STOP_TIME]));
	}
	for_each_field(field, reader, bytes)
		if (!rc && field.number == XPLANE_LINES)
			rc = read_line(reader, &plane, field.bytes, err);
	return rc;
}

/* The plane that tells the start comes last, and is read first. */
static int read_space(struct reader *reader, struct error *err)
{
	size_t hosts = 0;
	int rc = 0;

	for_each_field(field, reader, reader->file) {
		if (field.number == XSPACE_HOSTNAMES)
			reader->host = hosts++ ? 0 : intern(reader, field.bytes);
		else if (field.number == XSPACE_ERRORS &&
			 reader->import->notes.count < MAX_TOLD_ERRORS)
			import_note(reader->import, "its profiler failed: %.200s",
				    slices_text(reader->slices, intern(reader, field.bytes)));
	}
	if (reader->damage)
		return error_set(err, -EBADMSG,
				 "it is cut short or damaged, in the field at byte %td",
				 reader->damage - reader->file.data);
	for (int pass = 0; pass < 2; pass++)
		for_each_field(field, reader, reader->file)
			if (!rc && field.number == XSPACE_PLANES &&
			    is_task_plane(reader, field.bytes) == !pass)
				rc = read_plane(reader, field.bytes, err);
	if (!rc && reader->damage)
		return error_set(err, -EBADMSG, "it is damaged at byte %td",
				 reader->damage - reader->file.data);
	return rc;
}

int xplane_read(struct import *import, struct error *err)
{
	struct profile *profile = import->profile;
	struct reader reader = { import, &profile->slices, input_whole(import->input),
				 .first_ns = INT64_MAX, .last_ns = INT64_MIN };
	int rc = read_space(&reader, err);

	intmap_deinit(&reader.scopes);
	if (!rc && !xplane_matches(reader.file) && !profile->slices.list.count)
		return error_set(err, -EBADMSG, "from byte 0 on, it has no plane");
	if (reader.first_ns <= reader.last_ns) {
		profile->time_ns = reader.first_ns;
		profile->duration_ns = reader.last_ns - reader.first_ns;
	}
	if (!profile->slices.list.count)
		import_type(import, "samples", "count");
	return rc;
}

/* It starts with a plane, whose second field is a text. That of pprof's first message is a number.
 */
bool xplane_matches(struct bytes head)
{
	struct cursor c = cursor_at(head, 0);
	struct wire_field field;

	if (cursor_u8(&c) != (XSPACE_PLANES << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED))
		return false;
	uint64_t size = wire_varint(&c);

	c = cursor_at(cursor_take(&c, MIN(size, cursor_left(&c))), 0);
	if (!wire_next(&c, &field) || (field.number == XPLANE_ID && !wire_next(&c, &field)))
		return false;
	return field.number == XPLANE_NAME && field.bytes.size;
}
