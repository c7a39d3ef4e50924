#include "format/folded.h"

#include <errno.h>
#include <inttypes.h>

#include "base/file.h"
#include "profile/frames.h"
#include "profile/libtype.h"
#include "profile/task.h"

/* All lines are sorted in memory. */
#define MAX_TEXT_SIZE ((uint64_t)4 << 30)

/* Stacks that differ only in addresses, lines or labels are one line. */
struct path {
	uint32_t caller, word;
	int64_t count;
};

struct writer {
	const struct profile *profile;
	struct frame_table frames;
	struct pool words;	/* frames as they are spelled */
	vec_u32 word_ids;	/* in step with the lists of `frames` */
	VEC(struct path) paths; /* the first is the empty one */
	struct intmap path_ids;
	struct intmap known; /* the path of a comm and a stack */
	vec_u32 pending;
};

struct text_line {
	char *text;
	int64_t count;
};

typedef VEC(struct text_line) line_list;

static void writer_deinit(struct writer *writer)
{
	frame_table_deinit(&writer->frames);
	pool_deinit(&writer->words);
	vec_free(&writer->word_ids);
	vec_free(&writer->paths);
	intmap_deinit(&writer->path_ids);
	intmap_deinit(&writer->known);
	vec_free(&writer->pending);
}

static uint32_t push_word(struct writer *writer, uint32_t caller, uint32_t word)
{
	uint32_t id = intmap_number(&writer->path_ids, (uint64_t)caller << 32 | word);

	if (id == writer->paths.count)
		vec_push(&writer->paths, (struct path){ .caller = caller, .word = word });
	return id;
}

/* A name must not end its frame or its line. */
static uint32_t intern_word(struct writer *writer, const char *name, const char *suffix)
{
	AUTO_FREE char *safe = text_for_terminal(name);
	AUTO_FREE char *word = xasprintf("%s%s", safe, suffix);

	for (char *at = word; (at = strchr(at, ';'));)
		*at = ':';
	return pool_intern_text(&writer->words, word);
}

static const char *suffix_of(const struct writer *writer, const struct frame *frame,
			     const char *object)
{
	const char *libtype = frame_table_text(&writer->frames, frame->libtype);

	/* Only FlameScope takes Node's own scripts, and unknown code, for the kernel. */
	if (frame->kind == FRAME_INTERPRETED || !strcmp(object, "[unknown]"))
		return "";
	for (const struct folded_suffix *known = folded_suffixes; known->suffix; known++)
		if (!strcmp(libtype, known->libtype))
			return known->suffix;
	return "";
}

static uint32_t word_of(struct writer *writer, uint32_t location, const struct frame *frame)
{
	const char *name = frame_table_text(&writer->frames, frame->name);
	const char *object =
		location_mapping_name(writer->profile, profile_location(writer->profile, location));
	AUTO_FREE char *by_object = !strcmp(name, "[unknown]") && *object == '/'
					    ? xasprintf("[%s]", path_base(object))
					    : NULL;

	return intern_word(writer, by_object ?: name, suffix_of(writer, frame, object));
}

static uint32_t push_location(struct writer *writer, uint32_t path, uint32_t location)
{
	struct frame_list list = frame_table_location(&writer->frames, location);
	size_t first = list.ids - writer->frames.lists.items;

	vec_extend_to(&writer->word_ids, first + list.count);
	for (size_t i = 0; i < list.count; i++) {
		uint32_t *word = &writer->word_ids.items[first + i];

		if (!*word)
			*word = word_of(writer, location,
					frame_table_get(&writer->frames, list.ids[i]));
		path = push_word(writer, path, *word);
	}
	return path;
}

static uint32_t path_of(struct writer *writer, uint32_t comm, uint32_t stack)
{
	const struct profile *profile = writer->profile;
	uint64_t key = (uint64_t)comm << 32 | stack;
	uint32_t path = intmap_get(&writer->known, key);

	if (path)
		return path;
	if (comm || !stack)
		path = push_word(writer, 0,
				 intern_word(writer,
					     comm ? profile_text(profile, comm) : NO_STACK_NAME,
					     ""));
	for (; stack; stack = profile_stack(profile, stack).caller)
		vec_push(&writer->pending, profile_stack(profile, stack).location);
	while (writer->pending.count)
		path = push_location(writer, path, writer->pending.items[--writer->pending.count]);
	intmap_put(&writer->known, key, path);
	return path;
}

static char *spell(struct writer *writer, const struct path *path)
{
	size_t size = 0;

	for (; path != writer->paths.items; path = &writer->paths.items[path->caller]) {
		vec_push(&writer->pending, path->word);
		size += pool_get(&writer->words, path->word).size + 1;
	}
	char *text = xcalloc(size + 1, 1), *at = text;

	while (writer->pending.count) {
		at = stpcpy(at, pool_text(&writer->words,
					  writer->pending.items[--writer->pending.count]));
		*at++ = writer->pending.count ? ';' : '\0';
	}
	/* It must not pass for a comment. */
	if (*text == '#')
		*text = '_';
	return text;
}

static int by_text(const void *a, const void *b)
{
	return strcmp(((const struct text_line *)a)->text, ((const struct text_line *)b)->text);
}

/* If every line ended in a number, it would pass for a first count. */
static void keep_one_column(line_list *lines)
{
	vec_for_each(line, lines)
		if (!folded_find_count(line->text, strlen(line->text)))
			return;
	vec_for_each(line, lines)
		line->text[folded_find_count(line->text, strlen(line->text)) - line->text - 1] =
			'_';
}

static int check_size(const struct writer *writer, struct error *err)
{
	AUTO_FREE uint64_t *lengths = xcalloc(writer->paths.count, sizeof(*lengths));
	uint64_t size = 0;

	for (size_t id = 1; id < writer->paths.count && size <= MAX_TEXT_SIZE; id++) {
		const struct path *path = &writer->paths.items[id];

		lengths[id] = lengths[path->caller] + pool_get(&writer->words, path->word).size + 1;
		size += path->count ? lengths[id] : 0;
	}
	if (size <= MAX_TEXT_SIZE)
		return 0;
	return error_set(
		err, -EFBIG,
		"the folded stacks are over the limit of 4 GB. Use --max-depth or a filter");
}

int folded_write(const struct profile *profile, const struct measure *measure, FILE *to,
		 struct error *err)
{
	SCOPED(writer_deinit) struct writer writer = { profile, .frames.profile = profile };
	AUTO_FREE struct task *tasks = profile_tasks(profile);
	AUTO_VEC line_list lines = { 0 };
	/* The file has no unit, and nanoseconds would read back as that many samples. */
	struct measure scale = { .divisor =
					 !strcmp(measure->type, "cpu") ? measure->per_sample : 1 };

	vec_push(&writer.paths, (struct path){ 0 });
	vec_for_each(sample, &profile->samples) {
		uint32_t id = path_of(&writer, tasks[sample->labels].comm, sample->stack);
		struct path *path = &writer.paths.items[id];

		path->count = value_sum(path->count, measure_of(measure, profile, sample));
		if (frames_check_nodes(writer.paths.count, err) < 0)
			return -EFBIG;
	}
	if (check_size(&writer, err) < 0)
		return -EFBIG;
	vec_for_each(path, &writer.paths)
		if (path->count)
			vec_push(&lines, (struct text_line){ spell(&writer, path), path->count });
	vec_sort(&lines, by_text);
	keep_one_column(&lines);
	vec_for_each(line, &lines) {
		fprintf(to, "%s %" PRId64 "\n", line->text, measure_apply(&scale, line->count));
		free(line->text);
	}
	return 0;
}
