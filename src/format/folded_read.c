#include "format/folded.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>

#include "format/head.h"

/* A name may end in a number too. It takes this many lines, or all, to believe in two counts. */
#define LINES_TO_DECIDE 10000
#define BYTES_TO_DECIDE ((size_t)64 << 20)

#define LINES_TO_MATCH 1000

const struct folded_suffix folded_suffixes[] = {
	{ "_[k]", "kernel" }, { "_[j]", "jit" }, { "_[i]", "inlined" }, { "_[w]", "waker" }, { 0 },
};

struct totals {
	long double counts[2];
};

struct held_line {
	char *text;
	size_t number;
};

struct reader {
	struct import *import;
	size_t columns;		    /* how many counts end a line; 0 until it is decided */
	VEC(struct held_line) held; /* the lines that came before that */
	size_t held_size;
	struct pool names;
	vec_u32 locations;	   /* by name */
	VEC(struct totals) totals; /* by sample; fractions add up before they are rounded */
	struct error *err;
};

static void reader_deinit(struct reader *reader)
{
	vec_for_each(line, &reader->held)
		free(line->text);
	vec_free(&reader->held);
	pool_deinit(&reader->names);
	vec_free(&reader->locations);
	vec_free(&reader->totals);
}

static size_t trimmed_length(const char *text, size_t length)
{
	while (length && isblank((unsigned char)text[length - 1]))
		length--;
	return length;
}

const char *folded_find_count(const char *text, size_t length)
{
	const char *end = text + trimmed_length(text, length), *start = end;
	char *parsed;

	while (start > text && strchr("0123456789.-+eE", start[-1]))
		start--;
	if (start == end || start == text || !isblank((unsigned char)start[-1]))
		return NULL;
	return !isnan(strtod(start, &parsed)) && parsed == end ? start : NULL;
}

/* A thread or function may be named #1, so what is shaped like a stack is one. */
static bool is_comment_or_blank(const char *line)
{
	const char *text = skip_blanks(line);

	if (*text != '#')
		return !*text;
	bool may_be_stack = isdigit((unsigned char)text[1]) ||
			    (!isblank((unsigned char)text[1]) && strchr(text, ';'));

	return !may_be_stack || !folded_find_count(text, strlen(text));
}

static uint32_t new_location(struct reader *reader, const char *text)
{
	AUTO_FREE char *name = xstrdup(text);
	const struct folded_suffix *known = folded_suffixes;

	while (known->suffix && !text_ends_with(name, known->suffix))
		known++;
	if (known->suffix)
		name[strlen(name) - strlen(known->suffix)] = '\0';
	return import_frame(reader->import,
			    import_libtype(reader->import, known->libtype ?: "user"),
			    (struct source_place){ .name = name });
}

static uint32_t location_of(struct reader *reader, const char *name, size_t length)
{
	uint32_t id = pool_intern(&reader->names, name, length);
	uint32_t *location = vec_slot(&reader->locations, id);

	if (!*location)
		*location = new_location(reader, pool_text(&reader->names, id));
	return *location;
}

static int read_stack(struct reader *reader, const char *text, size_t length, uint32_t *stack)
{
	const char *end = text + trimmed_length(text, length);
	size_t depth = 0;

	for (text += strspn(text, " \t"); text < end;) {
		const char *next = memchr(text, ';', end - text) ?: end;

		if (++depth > MAX_STACK_DEPTH)
			return error_set(reader->err, -EFBIG,
					 "it is deeper than the limit of %d frames",
					 MAX_STACK_DEPTH);
		if (next > text)
			*stack = profile_push_frame(reader->import->profile, *stack,
						    location_of(reader, text, next - text));
		text = next + 1;
	}
	return 0;
}

static int read_sample(struct reader *reader, const char *text)
{
	struct profile *profile = reader->import->profile;
	size_t length = strlen(text);
	struct sample sample = { 0 };
	struct totals line = { 0 };

	for (size_t i = 0; i < reader->columns; i++) {
		const char *count = folded_find_count(text, length);

		if (!count)
			return error_set(reader->err, -EBADMSG,
					 "it is cut short, or does not end in %s",
					 i ? "two counts like the lines before it" : "a count");
		line.counts[i] = strtold(count, NULL);
		length = count - text;
	}
	int rc = read_stack(reader, text, length, &sample.stack);
	const int64_t *values = profile_add_sample(profile, sample);
	struct totals *totals = vec_slot(&reader->totals, profile_sample_index(profile, values));

	for (size_t i = 0; i < reader->columns; i++) {
		totals->counts[i] += line.counts[i];
		if (fabsl(totals->counts[i]) >= 0x1p63L - 1)
			return error_set(reader->err, -ERANGE, "its count is over 64 bits");
	}
	return rc ?: import_check_size(reader->import, reader->err);
}

static int read_line(struct reader *reader, const char *text, size_t number)
{
	int rc = read_sample(reader, text);

	return rc < 0 ? error_set(reader->err, rc, "line %zu: %s", number, reader->err->text) : 0;
}

/* Two columns list each stack once, so in `Thread 1 5` and `Thread 2 7` the first are names. */
static bool numbers_tell_stacks_apart(const struct reader *reader)
{
	SCOPED(pool_deinit) struct pool with = { 0 }, without = { 0 };

	vec_for_each(line, &reader->held) {
		const char *text = line->text;
		size_t length = trimmed_length(text, folded_find_count(text, strlen(text)) - text);

		pool_intern(&with, text, length);
		pool_intern(&without, text, folded_find_count(text, length) - text);
	}
	return pool_count(&without) < pool_count(&with);
}

static int decide_columns(struct reader *reader, bool may_have_two)
{
	int rc = 0;

	reader->columns = may_have_two && !numbers_tell_stacks_apart(reader) ? 2 : 1;
	if (reader->columns == 2) {
		import_type(reader->import, FOLDED_BEFORE_TYPE, "count");
		import_note(reader->import, "its lines end in two numbers, which are taken as the "
					    "counts `" FOLDED_BEFORE_TYPE "` and `samples`");
	}
	vec_for_each(line, &reader->held)
		rc = rc ?: read_line(reader, line->text, line->number);
	return rc;
}

static int take_line(struct reader *reader, const struct input_line *line)
{
	if (reader->columns)
		return read_line(reader, line->text, line->number);
	const char *last = folded_find_count(line->text, line->length);

	vec_push(&reader->held, (struct held_line){ xstrdup(line->text), line->number });
	reader->held_size += line->length;
	if (!last || !folded_find_count(line->text, last - line->text))
		return decide_columns(reader, false);
	if (reader->held.count == LINES_TO_DECIDE || reader->held_size > BYTES_TO_DECIDE)
		return decide_columns(reader, true);
	return 0;
}

static void store_totals(struct reader *reader)
{
	struct profile *profile = reader->import->profile;
	bool has_fractions = false;

	vec_for_each(total, &reader->totals) {
		int64_t *values = profile_values(
			profile, &profile->samples.items[total - reader->totals.items]);

		for (size_t i = 0; i < reader->columns; i++)
			values[i] = llroundl(total->counts[i]);
		has_fractions |= fabsl(total->counts[0] - values[0]) > 1e-9L;
	}
	if (!has_fractions)
		return;
	size_t exact = import_type(reader->import, "thousandths", "count");

	for (size_t i = 0; i < reader->totals.count; i++)
		profile_values(profile, &profile->samples.items[i])[exact] =
			llroundl(1000 * reader->totals.items[i].counts[0]);
	import_note(reader->import, "fractional counts were rounded. --sample-type thousandths has "
				    "them to three places");
}

int folded_read(struct import *import, struct error *err)
{
	SCOPED(reader_deinit) struct reader reader = { import, .err = err };
	struct input_line line = { 0 };
	int rc = 0;

	import_type(import, "samples", "count");
	import->profile->default_sample_type = profile_string(import->profile, "samples");
	while (!rc && input_next_line(import->input, &line)) {
		line.length = text_plain_spaces(line.text, line.length);
		if (!is_comment_or_blank(line.text))
			rc = take_line(&reader, &line);
	}
	if (!rc && !reader.columns)
		rc = reader.held.count ? decide_columns(&reader, true)
				       : error_set(err, -EBADMSG, "it is empty but for comments");
	if (!rc)
		store_totals(&reader);
	return rc;
}

bool folded_matches(struct bytes head)
{
	SCOPED(text_list_deinit) text_list lines = { 0 };

	head_lines(head, LINES_TO_MATCH, &lines);
	vec_for_each(line, &lines) {
		size_t length = strlen(*line);

		if (!is_comment_or_blank(*line))
			return folded_find_count(*line, length) ||
			       (length > INPUT_HEAD_SIZE / 2 && strchr(*line, ';'));
	}
	return false;
}
