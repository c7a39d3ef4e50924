#include "format/spelling.h"

#include <inttypes.h>

#include "profile/libtype.h"

#define MAX_LABELS 256

static void put_field(FILE *to, const char *text)
{
	for (; *text; text++)
		putc_unlocked(*text == '\t' || *text == '\n' ? ' ' : *text, to);
	putc_unlocked('\t', to);
}

static const char *take_field(char **line)
{
	return strsep(line, "\t") ?: "";
}

static void put_location(struct frame_table *frames, uint32_t id, FILE *to)
{
	const struct profile *profile = frames->profile;
	const struct location *location = profile_location(profile, id);
	struct frame_list list = frame_table_location(frames, id);

	for (size_t i = 0; i < list.count; i++) {
		const struct frame *frame = frame_table_get(frames, list.ids[i]);

		put_field(to, frame_table_text(frames, frame->name));
		put_field(to, frame_table_text(frames, frame->file));
		fprintf(to, "%" PRId64 "\t",
			location->line_count
				? profile_line(profile, location, list.count - 1 - i)->line
				: 0);
		put_field(to, i ? "[inlined]" : location_mapping_name(profile, location));
		fprintf(to, "%u\n", frame->line);
	}
}

char *spell_stack(struct frame_table *frames, uint32_t stack)
{
	AUTO_VEC vec_u32 locations = { 0 };
	char *text = NULL;
	size_t size;
	FILE *to = xopen_memstream(&text, &size);

	for (; stack; stack = profile_stack(frames->profile, stack).caller)
		vec_push(&locations, profile_leaf(frames->profile, stack));
	while (locations.count)
		put_location(frames, locations.items[--locations.count], to);
	fclose(to);
	return text;
}

uint32_t spelled_frame(struct import *import, const char *object, struct source_place place,
		       int64_t line)
{
	struct line at = import_line(import, place);

	at.line = line;
	return import_location(import, import_mapping(import, object), 0, &at, 1);
}

uint32_t spelled_stack(struct import *import, uint32_t stack, const char *text)
{
	AUTO_FREE char *copy = xstrdup(text);

	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		struct source_place place = { .name = take_field(&line) };

		place.file = take_field(&line);
		int64_t number = strtoll(take_field(&line), NULL, 10);
		const char *object = take_field(&line);

		place.line = strtoll(take_field(&line), NULL, 10);
		if (*place.name)
			stack = profile_push_frame(import->profile, stack,
						   spelled_frame(import, object, place, number));
	}
	return stack;
}

char *spell_labels(const struct profile *profile, uint32_t labels)
{
	char *text = NULL;
	size_t size, count;
	FILE *to = xopen_memstream(&text, &size);
	const struct label *set = profile_labels(profile, labels, &count);

	for (size_t i = 0; set && i < count; i++) {
		put_field(to, profile_text(profile, set[i].key));
		put_field(to, profile_text(profile, set[i].text));
		if (!set[i].text) {
			fprintf(to, "%" PRId64 "\t", set[i].number);
			put_field(to, profile_text(profile, set[i].unit));
		}
		putc_unlocked('\n', to);
	}
	fclose(to);
	return text;
}

uint32_t spelled_labels(struct profile *profile, const char *text)
{
	AUTO_FREE char *copy = xstrdup(text);
	struct label labels[MAX_LABELS];
	size_t count = 0;

	for (char *rest = copy, *line; count < MAX_LABELS && (line = strsep(&rest, "\n"));) {
		struct label label = { .key = profile_string(profile, take_field(&line)) };

		label.text = profile_string(profile, take_field(&line));
		if (!label.text) {
			label.number = strtoll(take_field(&line), NULL, 10);
			label.unit = profile_string(profile, take_field(&line));
		}
		if (label.key)
			labels[count++] = label;
	}
	return profile_intern_labels(profile, labels, count);
}
