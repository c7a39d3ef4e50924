#include "format/perf_dialect.h"

#include "format/folded.h"
#include "format/head.h"

/* Without call chains, perf aligns a name to the right of this many columns. */
#define COMM_WIDTH 16

struct candidate {
	const char *line;
	bool has_chain;
};

struct study {
	VEC(struct candidate) headers;
	size_t headless_chains;
	bool has_sure_frame, has_chains;
};

/* How many headers may have a field, and whether any has it where no name could reach. */
struct vote {
	size_t count;
	bool is_sure;
};

static bool has_fields(const struct perf_header *header)
{
	return header->time_ns != NO_ID || (header->event.length && header->has_ids);
}

/* A thread's name may start like a comment or a message. */
static bool is_surely_header(const char *line)
{
	struct perf_header header;

	perf_parse_header(line, PERF_ANY_FIELDS, &header);
	return has_fields(&header);
}

bool perf_is_aside(const char *line)
{
	static const char *const starts[] = {
		"Warning:",
		"Processed ",
		"Check IO/CPU overload",
		"Failed to open ",
		"[ perf record",
		"No kallsyms or ",
		"no symbols found in ",
		"addr2line:",
		"BFD: ",
		"|",
	};

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (text_starts_with(line, starts[i]) && !is_surely_header(line))
			return true;
	return strstr(line, PERF_RECORD_MARK);
}

bool perf_is_comment(const char *line)
{
	const char *text = skip_blanks(line);
	struct perf_header header;

	if (*text != '#')
		return false;
	perf_parse_header(line, PERF_ANY_FIELDS, &header);
	bool is_aligned = text > line && strlen(line) > COMM_WIDTH && line[COMM_WIDTH] == ' ' &&
			  line[COMM_WIDTH - 1] != ' ';

	if (is_aligned)
		return !has_fields(&header) && !header.frame;
	return text[1] == ' ' || !has_fields(&header);
}

bool perf_header_fits(const struct perf_header *header, struct perf_fields fields)
{
	return (header->time_ns != NO_ID || !fields.has_times) &&
	       (header->event.length || !fields.has_events) && (header->has_ids || !fields.has_ids);
}

/* `comment` is the line before the frame, if it is one. `previous` is the last that is none. */
static void take_frame(struct study *study, const char *line, const char *previous,
		       const char *comment)
{
	struct perf_frame frame;
	size_t count = study->headers.count;

	study->has_sure_frame |=
		perf_parse_frame(line, &frame) && (*line == '\t' || frame.object.length);
	if (is_blank(previous) && comment)
		vec_push(&study->headers, (struct candidate){ comment, true });
	else if (is_blank(previous))
		study->headless_chains++;
	else if (count && study->headers.items[count - 1].line == previous)
		study->headers.items[count - 1].has_chain = true;
}

/* Whether it is a source line, registers or instructions. */
static bool belongs_to_chain(const struct study *study, const char *line, const char *previous)
{
	struct perf_source source;

	return (!is_blank(previous) && perf_parse_source(line, &source)) ||
	       (study->headers.count && *line == ' ' && *previous == '\t');
}

static void find_headers(const text_list *lines, struct study *study)
{
	const char *previous = "", *comment = NULL;

	vec_for_each(at, lines) {
		const char *line = *at;

		if (perf_is_comment(line)) {
			comment = line;
			continue;
		}
		if (is_blank(line))
			line = "";
		else if ((*previous || comment || *line == '\t' ||
			  (study->has_chains && perf_is_unindented_frame(line))) &&
			 perf_is_frame(line))
			take_frame(study, line, previous, comment);
		else if (!perf_is_aside(line) && !belongs_to_chain(study, line, previous))
			vec_push(&study->headers, (struct candidate){ .line = line });
		previous = line;
		comment = NULL;
	}
}

static bool is_bare(const struct candidate *candidate)
{
	struct perf_header header;

	if (candidate->has_chain)
		return false;
	perf_parse_header(candidate->line, PERF_ANY_FIELDS, &header);
	return !header.frame && !header.event.length && header.time_ns == NO_ID;
}

/* If most headers are unmistakable, the others are stray or truncated lines, and do not vote. */
static void drop_strays(struct study *study)
{
	size_t bare = 0;

	vec_for_each(candidate, &study->headers)
		bare += is_bare(candidate);
	if (!bare || 2 * bare > study->headers.count)
		return;
	vec_keep(candidate, &study->headers, !is_bare(candidate));
}

/* Half of the headers are enough. A field that could always be part of a name needs them all. */
static bool is_carried(struct vote vote, size_t total)
{
	return vote.is_sure ? 2 * vote.count >= total : vote.count == total;
}

static struct perf_fields elect_fields(const struct study *study)
{
	struct vote times = { 0 }, events = { 0 };
	struct perf_header header, sure;

	vec_for_each(candidate, &study->headers) {
		perf_parse_header(candidate->line, PERF_ANY_FIELDS, &header);
		perf_parse_header(candidate->line, (struct perf_fields){ 0 }, &sure);
		times.count += header.time_ns != NO_ID;
		times.is_sure |= sure.time_ns != NO_ID;
		events.count += header.event.length != 0;
		events.is_sure |= sure.event.length != 0;
	}
	struct perf_fields needed = { .has_times = is_carried(times, study->headers.count),
				      .has_events = is_carried(events, study->headers.count) };
	struct perf_fields tried = { true, true, needed.has_times, needed.has_events };
	struct perf_fields fields = tried;

	/* Most names may end in a number, but perf leaves the id or CPU out of no line. */
	vec_for_each(candidate, &study->headers) {
		perf_parse_header(candidate->line, tried, &header);
		if (!perf_header_fits(&header, needed))
			continue;
		fields.has_ids &= header.has_ids;
		fields.has_cpus &= header.cpu != NO_ID;
	}
	/* After an id, a CPU is no part of a name, even if only some lines have one. */
	fields.has_cpus |= fields.has_ids;
	return fields;
}

static bool is_surely_perf(const char *first_header)
{
	struct perf_header header;

	perf_parse_header(first_header, PERF_ANY_FIELDS, &header);
	if (folded_find_count(first_header, strlen(first_header)))
		return header.time_ns != NO_ID && !strchr(first_header, ';');
	return has_fields(&header) || header.frame;
}

static bool has_blank_between_samples(const text_list *lines)
{
	bool has_ended_one = false;

	for (size_t i = 1; i < lines->count; i++) {
		if (has_ended_one && !is_blank(lines->items[i]))
			return true;
		has_ended_one |= is_blank(lines->items[i]) && perf_is_frame(lines->items[i - 1]);
	}
	return false;
}

struct perf_dialect perf_detect_dialect(struct bytes head, size_t max_lines)
{
	SCOPED(text_list_deinit) text_list lines = { 0 };
	struct study study = { 0 };

	head_lines(head, max_lines, &lines);
	study.has_chains = has_blank_between_samples(&lines);
	find_headers(&lines, &study);
	struct perf_dialect dialect = { .is_surely_perf = study.has_sure_frame,
					.has_chains = study.has_chains };

	if (study.headers.count) {
		dialect.is_surely_perf |= is_surely_perf(study.headers.items->line);
		drop_strays(&study);
	}
	if (study.headers.count && study.headers.count >= study.headless_chains)
		dialect.fields = elect_fields(&study);
	vec_free(&study.headers);
	return dialect;
}
