#include "format/perf_script.h"

#include <errno.h>

#include "format/head.h"
#include "format/perf_chain.h"
#include "format/perf_dialect.h"
#include "profile/metadata.h"
#include "profile/timeline.h"

#define LINES_TO_MATCH 64
#define LINES_FOR_DIALECT 50000

/* The indexes of the sample types that an event has. */
struct event_columns {
	size_t count, period;
	bool is_known, has_period;
};

struct reader {
	struct import *import;
	struct perf_dialect dialect;
	struct perf_chain chain;
	struct pool events;
	VEC(struct event_columns) columns; /* by event */
	uint64_t lost;
	char *comment; /* the last line, if it is one and no sample is open */

	/* The sample at hand. */
	bool is_open, is_java;
	bool has_own_frame; /* in its header, as without a call chain */
	struct sample sample;
	uint32_t event;
	int64_t period;
	bool has_objects; /* whether its frames, or earlier ones, named theirs */

	struct error *err;
};

static void reader_deinit(struct reader *reader)
{
	perf_chain_deinit(&reader->chain);
	pool_deinit(&reader->events);
	vec_free(&reader->columns);
	free(reader->comment);
}

bool perf_script_matches(struct bytes head)
{
	return perf_detect_dialect(head, LINES_TO_MATCH).is_surely_perf;
}

static bool is_event(struct span event, const char *name)
{
	size_t length = strlen(name);

	return event.length >= length && !memcmp(event.text, name, length) &&
	       (event.length == length || event.text[length] == ':' || event.text[length] == '/');
}

static void add_period_type(struct reader *reader, const char *event, bool is_clock, int64_t period)
{
	struct profile *profile = reader->import->profile;
	struct event_columns *columns = &reader->columns.items[reader->event];

	columns->has_period = true;
	columns->period = is_clock ? import_type(reader->import, "cpu", "nanoseconds")
				   : import_type(reader->import, event, "count");
	if (is_clock && !profile->period) {
		profile->period_type = profile->sample_types.items[columns->period];
		profile->period = period;
	}
	if (!columns->count)
		profile->default_sample_type = profile->sample_types.items[columns->period].type;
}

static void take_event(struct reader *reader, const struct perf_header *header)
{
	struct profile *profile = reader->import->profile;
	bool is_clock = is_event(header->event, "cpu-clock");

	reader->event = pool_intern(&reader->events, header->event.text, header->event.length);
	reader->period = header->period;
	const char *name = pool_text(&reader->events, reader->event);
	struct event_columns *columns = vec_slot(&reader->columns, reader->event);

	if (!columns->is_known) {
		AUTO_FREE char *type =
			is_clock || !*name ? xstrdup("samples") : xasprintf("%s_samples", name);

		columns->is_known = true;
		columns->count = import_type(reader->import, type, "count");
		profile->default_sample_type =
			profile->default_sample_type ?: profile_string(profile, type);
	}
	if (!columns->has_period && header->period != NO_ID)
		add_period_type(reader, *name ? name : "period", is_clock, header->period);
}

static uint32_t labels_of(struct reader *reader, const struct perf_header *header)
{
	struct profile *profile = reader->import->profile;
	uint32_t comm = pool_intern(&profile->strings, header->comm.text, header->comm.length);
	struct task task = { header->pid, header->tid, header->cpu, comm, .thread = comm };

	reader->is_java = text_starts_with(profile_text(profile, comm), "java");
	if (!header->has_ids && !strcmp(profile_text(profile, comm), "swapper"))
		task.pid = task.tid = 0;
	return import_task(reader->import, &task);
}

static int close_sample(struct reader *reader)
{
	if (!reader->is_open)
		return 0;
	const struct event_columns *columns = &reader->columns.items[reader->event];

	if (reader->chain.entries.count)
		reader->has_objects = perf_chain_has_object(&reader->chain, 0);
	reader->is_open = false;
	reader->sample.stack = perf_chain_finish(&reader->chain, reader->is_java);
	int64_t *values = profile_add_sample(reader->import->profile, reader->sample);

	values[columns->count]++;
	if (reader->period != NO_ID)
		values[columns->period] = value_sum(values[columns->period], reader->period);
	return import_check_size(reader->import, reader->err);
}

static int open_sample(struct reader *reader, const struct perf_header *header)
{
	int rc = close_sample(reader);

	take_event(reader, header);
	reader->is_open = true;
	reader->sample.labels = labels_of(reader, header);
	reader->sample.time_ns = header->time_ns == NO_ID ? 0 : sample_time(header->time_ns);
	reader->has_own_frame = header->frame && perf_chain_add_frame(&reader->chain, header->frame,
								      strlen(header->frame));
	return rc;
}

static int read_header(struct reader *reader, const char *line)
{
	struct perf_header header;

	perf_parse_header(line, reader->dialect.fields, &header);
	if (perf_header_fits(&header, reader->dialect.fields))
		return open_sample(reader, &header);
	/* Registers and instructions follow a call chain, in place of its blank line. */
	if (*line == ' ' && reader->is_open && !reader->has_own_frame &&
	    reader->chain.entries.count)
		return close_sample(reader);
	return error_set(reader->err, -EBADMSG,
			 "it is cut short, or is no header like the ones before it");
}

/* What looked like a comment or a blank line was a header: a thread's name may be #1, or empty. */
static int open_late(struct reader *reader, const char *comment)
{
	struct perf_header header;

	perf_parse_header(comment ?: "", reader->dialect.fields, &header);
	if (!perf_header_fits(&header, reader->dialect.fields))
		return error_set(reader->err, -EBADMSG, "a frame has no header before it");
	return open_sample(reader, &header);
}

static int read_frame(struct reader *reader, const struct input_line *line, const char *comment)
{
	int rc = reader->is_open ? 0 : open_late(reader, comment);

	if (rc < 0)
		return rc;
	/* With a call chain, an address in the header is that of data. */
	if (reader->has_own_frame)
		reader->chain.entries.count = 0;
	reader->has_own_frame = false;
	if (reader->chain.entries.count == MAX_STACK_DEPTH)
		return error_set(reader->err, -EFBIG,
				 "a stack is deeper than the limit of %d frames", MAX_STACK_DEPTH);
	if (!perf_chain_add_frame(&reader->chain, line->text, line->length))
		return error_set(reader->err, -EBADMSG, "a frame does not start with an address");
	return 0;
}

static void note_losses(struct reader *reader, const char *line)
{
	const char *record = strstr(line, PERF_RECORD_MARK "LOST");
	const char *count = record ? strstr(record, " lost ") : NULL;

	if (count)
		reader->lost += strtoull(count + strlen(" lost "), NULL, 10);
}

static int read_line(struct reader *reader, const struct input_line *line)
{
	const char *text = line->text;
	AUTO_FREE char *comment = TAKE(reader->comment);
	bool is_in_chain = reader->is_open ? !reader->has_own_frame : comment != NULL;

	if (is_blank(text))
		return close_sample(reader);
	if (perf_is_comment(text)) {
		reader->comment = reader->is_open ? NULL : xstrdup(text);
		return 0;
	}
	if ((*text == ' ' || (is_in_chain && *text != '\t')) &&
	    perf_chain_add_source(&reader->chain, text))
		return 0;
	if (is_in_chain || *text == '\t'
		    ? perf_is_frame(text)
		    : reader->dialect.has_chains && perf_is_unindented_frame(text))
		return read_frame(reader, line, comment);
	if (!perf_is_aside(text))
		return read_header(reader, text);
	note_losses(reader, text);
	return 0;
}

/* A last line may lack its line end. It shows as cut where it lacks what the others have. */
static bool is_cut(const struct reader *reader, const struct input_line *line)
{
	const struct perf_chain *chain = &reader->chain;
	size_t count = chain->entries.count;

	if (line->is_ended || !count || chain->entries.items[count - 1].source)
		return false;
	return (reader->has_objects || perf_chain_has_object(chain, 0)) &&
	       !perf_chain_has_object(chain, count - 1);
}

int perf_script_read(struct import *import, struct error *err)
{
	SCOPED(reader_deinit) struct reader reader = { import, .chain.import = import, .err = err };
	struct input_line line = { 0 };
	int rc = 0;

	reader.dialect = perf_detect_dialect(input_peek(import->input), LINES_FOR_DIALECT);
	if (!reader.dialect.is_surely_perf && !reader.dialect.fields.has_ids &&
	    !reader.dialect.fields.has_events)
		return error_set(err, -EBADMSG,
				 "its first lines are not what `perf script` prints");
	while (!rc && input_next_line(import->input, &line)) {
		line.length = text_plain_spaces(line.text, line.length);
		rc = read_line(&reader, &line);
	}
	if (!rc && is_cut(&reader, &line))
		rc = error_set(err, -EBADMSG, "it is cut short");
	rc = rc ?: close_sample(&reader);
	if (rc < 0)
		return error_set(err, rc, "line %zu: %s", line.number, err->text);
	if (reader.lost)
		profile_add_fact(import->profile, FACT_LOST, "by perf",
				 .count = (int64_t)reader.lost);
	perf_chain_settle_objects(&reader.chain);
	import_start_at_second(import, 0);
	return 0;
}
