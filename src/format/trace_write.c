/* One event on each line. Slices are X events, which both Perfetto and speedscope show. */
#include "format/trace.h"

#include <inttypes.h>

#include "base/json.h"
#include "format/kineto.h"
#include "format/trace_layout.h"

/* What is remembered of the profile's slices, or of those that were made. */
struct source {
	struct intmap opening_ids; /* by name and category */
	text_list openings;	   /* an event, up to the ids */
	struct intmap texts;	   /* the ids under which those of links were written */
};

struct writer {
	struct trace_layout layout;
	struct source sources[2];
	struct intmap flows; /* new ids, by input and old id */
	uint64_t flow_count, text_count;
	bool has_inputs; /* several, whose ids of flows and correlations may be equal */
	bool has_links;
	uint32_t track; /* the one that `ids` spells */
	char ids[64];
	FILE *to;
};

static void writer_deinit(struct writer *writer)
{
	trace_layout_deinit(&writer->layout);
	for (size_t i = 0; i < ARRAY_SIZE(writer->sources); i++) {
		intmap_deinit(&writer->sources[i].opening_ids);
		text_list_deinit(&writer->sources[i].openings);
		intmap_deinit(&writer->sources[i].texts);
	}
	intmap_deinit(&writer->flows);
}

static void put_ids(struct writer *writer, uint32_t id)
{
	const struct track *track = slices_track(&writer->layout.made, id);

	if (id != writer->track)
		snprintf(writer->ids, sizeof(writer->ids), ",\"pid\":%" PRId64 ",\"tid\":%" PRId64,
			 track->pid, track->process ? track->tid : 0);
	writer->track = id;
	fputs_unlocked(writer->ids, writer->to);
}

static void put_time(struct writer *writer, const char *key, uint64_t ns)
{
	char number[JSON_THOUSANDTHS_SIZE];

	fputs_unlocked(key, writer->to);
	fputs_unlocked(json_spell_thousandths((int64_t)ns, number), writer->to);
}

static void put_place(struct writer *writer, const struct slice *slice)
{
	put_ids(writer, slice->track);
	if (!slice->has_no_time)
		put_time(writer, ",\"ts\":", (uint64_t)slice->start_ns - writer->layout.base_ns);
}

static void put_text(struct writer *writer, const char *key, const char *text)
{
	AUTO_FREE char *quoted = *text ? json_quote(text) : NULL;

	if (quoted)
		fprintf(writer->to, ",\"%s\":%s", key, quoted);
}

/* Flows of several traces are numbered anew, or arrows would join one trace's to another's. */
static void put_members(struct writer *writer, const struct slices *from, const struct slice *slice)
{
	uint64_t key = (uint64_t)slice->input << 32 | slice->flow;

	fputs_unlocked(slices_text(from, slice->members), writer->to);
	if (!slice->flow || !writer->has_inputs) {
		fputs_unlocked(slices_text(from, slice->flow), writer->to);
		return;
	}
	if (!intmap_get(&writer->flows, key))
		intmap_put(&writer->flows, key, ++writer->flow_count);
	fprintf(writer->to, "%" PRIu64, intmap_get(&writer->flows, key));
}

/* As Kineto has them, for the tools that read its traces. */
static void put_link_arguments(struct writer *writer, const struct slices *from,
			       const struct slice *slice)
{
	const struct slice_link *link = slices_link(from, slice);
	const struct slices *made = &writer->layout.made;

	fprintf(writer->to, ",\"args\":{\"correlation\":%" PRId64, (int64_t)link->correlation - 1);
	if (slice->role == SLICE_OPERATION)
		fprintf(writer->to, ",\"device\":%" PRId64,
			kineto_device_ordinal(
				slices_text(made, slices_process(made, slice)->device)));
	if (link->stream >= 0)
		fprintf(writer->to, ",\"stream\":%" PRId64, link->stream);
	put_text(writer, KINETO_GROUP_KEY, slices_text(from, link->group));
	if (slice->arguments)
		fprintf(writer->to, ",%s", slices_text(from, slice->arguments) + 1);
	else
		putc_unlocked('}', writer->to);
}

static void put_arguments(struct writer *writer, const struct slices *from,
			  const struct slice *slice)
{
	if (slice->link && slice->role != SLICE_IDLE && !slices_link(from, slice)->has_events)
		put_link_arguments(writer, from, slice);
	else if (slice->arguments)
		fprintf(writer->to, ",\"args\":%s", slices_text(from, slice->arguments));
}

static void put_other_events(struct writer *writer, const struct slices *slices)
{
	vec_for_each(event, &slices->others) {
		fputs_unlocked(",\n{", writer->to);
		put_members(writer, slices, event);
		put_arguments(writer, slices, event);
		put_text(writer, "name", slices_text(slices, event->name));
		put_text(writer, "cat", slices_text(slices, event->category));
		put_place(writer, event);
		putc_unlocked('}', writer->to);
	}
}

static void define_texts(struct writer *writer, struct source *source, const struct slices *from,
			 const struct slice_link *link)
{
	for (const struct text_field *field = link_fields; field->key; field++) {
		uint32_t text = *text_field_in(link, field);

		if (!text || intmap_get(&source->texts, text))
			continue;
		intmap_put(&source->texts, text, ++writer->text_count);
		fprintf(writer->to,
			",\n{\"ph\":\"M\",\"name\":\"" TRACE_TEXT_EVENT
			"\",\"pid\":0,\"tid\":0,\"args\":{\"id\":%" PRIu64,
			writer->text_count);
		put_text(writer, "text", slices_text(from, text));
		fputs_unlocked("}}", writer->to);
	}
}

static void put_own_member(struct writer *writer, const struct source *source,
			   const struct slice *slice, const struct slice_link *link)
{
	bool is_open = writer->has_links && slice->input;

	if (is_open)
		fprintf(writer->to, ",\"" TRACE_OWN_KEY "\":{\"input\":%u", slice->input);
	for (const struct text_field *field = link_fields; link && field->key; field++) {
		if (!*text_field_in(link, field))
			continue;
		fprintf(writer->to, "%s\"%s\":%" PRIu64, is_open ? "," : ",\"" TRACE_OWN_KEY "\":{",
			field->key, intmap_get(&source->texts, *text_field_in(link, field)));
		is_open = true;
	}
	if (is_open)
		putc_unlocked('}', writer->to);
}

static void put_flow_end(struct writer *writer, const char *phase, const struct slice *slice)
{
	fprintf(writer->to, ",\n{%s,\"id\":%" PRIu64 ",\"name\":\"ac2g\",\"cat\":\"ac2g\"", phase,
		writer->flow_count);
	put_place(writer, slice);
	putc_unlocked('}', writer->to);
}

static const char *opening(struct source *source, const struct slices *from,
			   const struct slice *slice)
{
	uint64_t key = (uint64_t)slice->name << 32 | slice->category;
	char **text = vec_slot(&source->openings, intmap_number(&source->opening_ids, key));

	if (*text)
		return *text;
	AUTO_FREE char *name = json_quote(slices_text(from, slice->name));
	AUTO_FREE char *category = json_quote(slices_text(from, slice->category));

	return *text = xasprintf(",\n{\"ph\":\"X\",\"name\":%s,\"cat\":%s", name, category);
}

static void put_slice(void *context, const struct slices *from, const struct slice *slice,
		      const struct slice *launch)
{
	struct writer *writer = context;
	struct source *source = &writer->sources[from == &writer->layout.made];
	const struct slice_link *link = slice->link ? slices_link(from, slice) : NULL;

	if (link)
		define_texts(writer, source, from, link);
	fputs_unlocked(opening(source, from, slice), writer->to);
	put_place(writer, slice);
	put_time(writer, ",\"dur\":", slice->duration_ns);
	put_members(writer, from, slice);
	put_arguments(writer, from, slice);
	put_own_member(writer, source, slice, link);
	putc_unlocked('}', writer->to);
	if (!link || !launch || link->has_events)
		return;
	writer->flow_count++;
	put_flow_end(writer, "\"ph\":\"s\"", launch);
	put_flow_end(writer, "\"ph\":\"f\",\"bp\":\"e\"", slice);
}

/* Leaves its arguments open. */
static void begin_metadata(struct writer *writer, uint32_t track, const char *kind,
			   const char *name)
{
	fprintf(writer->to, ",\n{\"ph\":\"M\",\"name\":\"%s%s\"", kind, name);
	put_ids(writer, track);
	fputs(",\"args\":{", writer->to);
}

static void put_track_text(struct writer *writer, uint32_t track, const char *kind, const char *key,
			   const char *text)
{
	AUTO_FREE char *quoted = json_quote(text);

	if (!*text)
		return;
	begin_metadata(writer, track, kind, key);
	fprintf(writer->to, "\"%s\":%s}}", key, quoted);
}

static void put_track(struct writer *writer, uint32_t id)
{
	const struct slices *made = &writer->layout.made;
	const struct track *track = slices_track(made, id);
	const char *kind = track->process ? "thread_" : "process_";
	AUTO_FREE char *title = slices_process_name(made, track, "");

	put_track_text(writer, id, kind, "name", title);
	put_track_text(writer, id, kind, "labels", slices_text(made, track->labels));
	if (track->has_sort_index) {
		begin_metadata(writer, id, kind, "sort_index");
		fprintf(writer->to, "\"sort_index\":%" PRId64 "}}", track->sort_index);
	}
	if (!track->rank && !track->host && !track->device)
		return;
	begin_metadata(writer, id, "", TRACE_ORIGIN_EVENT);
	fprintf(writer->to, "\"id\":%" PRId64, track->own_id);
	for (const struct text_field *field = process_fields; field->key; field++)
		put_text(writer, field->key, slices_text(made, *text_field_in(track, field)));
	fputs("}}", writer->to);
}

int trace_write(const struct profile *profile, const struct measure *measure, FILE *to,
		struct error *err)
{
	SCOPED(writer_deinit) struct writer writer = { .to = to };
	const struct slices *made = &writer.layout.made;
	char number[JSON_THOUSANDTHS_SIZE];
	int rc = trace_layout_init(&writer.layout, profile, "a trace", err);

	if (rc < 0)
		return rc;
	writer.has_inputs = profile->slices.next_input > 1 || made->list.count;
	writer.has_links = profile->slices.links.count;
	fprintf(to,
		"{\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"time_base\",\"pid\":0,\"tid\":0,"
		"\"args\":{\"" TRACE_BASE_KEY "\":%s}}",
		json_spell_thousandths(writer.layout.base_ns, number));
	trace_layout_walk(&writer.layout, measure, put_slice, &writer);
	put_other_events(&writer, &profile->slices);
	for (uint32_t id = 1; id <= made->tracks.count; id++)
		put_track(&writer, id);
	fputs("\n]}\n", to);
	return 0;
}
