/* A function's lines: those that have samples, and the source around them. */
#include <sys/param.h>

#include "annotate/source_changes.h"
#include "annotate/weigh.h"
#include "profile/libtype.h"

/* Functions of one name, such as <module>, can be in any number of files. */
#define MAX_FILES_READ 64

/* More lines than this without samples are left out, but for the first and last few. */
#define MAX_QUIET_LINES 40
#define CONTEXT_LINES 4
#define MAX_LAST_LINES 12

struct line_finder {
	struct annotation *annotation;
	struct intmap numbers;
};

static uint32_t number_of(struct line_finder *finder, uint32_t file, int64_t wide_line)
{
	uint32_t line = wide_line > 0 && wide_line <= INT32_MAX ? wide_line : 0;
	uint32_t number = intmap_number(&finder->numbers, (uint64_t)file << 32 | line);

	if (number > finder->annotation->lines.count)
		vec_push(&finder->annotation->lines, (struct annotated_line){ file, .line = line });
	return number;
}

static uint32_t find_line(void *context, uint32_t location, const struct line *line)
{
	struct line_finder *finder = context;
	struct annotation *annotation = finder->annotation;
	const struct profile *profile = annotation->profile;
	struct function function =
		line ? *profile_function(profile, line->function) : (struct function){ 0 };
	uint32_t file = annotation_file(annotation, profile_text(profile, function.file),
					profile_location(profile, location)->mapping);

	if (line && function.start_line > 0 && function.start_line <= line->line) {
		uint32_t start = number_of(finder, file, function.start_line);

		annotation->lines.items[start - 1].is_start = true;
	}
	return number_of(finder, file, line ? line->line : 0);
}

static int heaviest_file_first(const void *left, const void *right, void *files)
{
	const struct annotated_line *a = left, *b = right;
	const struct annotated_file *file = files;

	return ORDER(file[b->file].total, file[a->file].total) ?:
	       ORDER(a->file, b->file) ?: ORDER(a->line, b->line);
}

int annotation_build(const struct profile *profile, const struct view_query *query,
		     const char *name, const char *file, struct annotation *annotation,
		     struct error *err)
{
	struct line_finder finder = { .annotation = annotation };
	AUTO_VEC weight_list weights = { 0 };

	*annotation = (struct annotation){ .profile = profile, .query = *query };
	annotation->frames.profile = profile;
	annotation->function = annotation_keep(annotation, name);
	if (file) {
		function_files_init(&annotation->function_files, profile);
		annotation->only_file = annotation_keep(
			annotation, function_files_find(&annotation->function_files, name, file));
	}
	int rc = annotation_weigh(annotation, find_line, &finder, &weights, err);

	intmap_deinit(&finder.numbers);
	vec_for_each(line, &annotation->lines) {
		struct annotated_file *its = vec_slot(&annotation->files, line->file);

		line->weight = *vec_slot(&weights, line - annotation->lines.items + 1);
		its->total = value_sum(its->total, line->weight.total);
	}
	if (annotation->lines.count)
		qsort_r(annotation->lines.items, annotation->lines.count,
			sizeof(*annotation->lines.items), heaviest_file_first,
			annotation->files.items);
	return rc;
}

void annotation_deinit(struct annotation *annotation)
{
	vec_for_each(file, &annotation->files) {
		source_file_deinit(&file->source);
		free(file->note);
	}
	vec_for_each(block, &annotation->blocks)
		vec_free(&block->instructions);
	vec_free(&annotation->files);
	vec_free(&annotation->lines);
	vec_free(&annotation->blocks);
	text_list_deinit(&annotation->notes);
	frame_table_deinit(&annotation->frames);
	intmap_deinit(&annotation->file_numbers);
	function_files_deinit(&annotation->function_files);
}

const char *annotation_line_text(const struct annotation *annotation, uint32_t file, uint32_t line)
{
	return source_file_line(&annotation->files.items[file].source, line);
}

static void read_file(struct annotation *annotation, const struct source_folders *folders,
		      const struct annotated_line *lines, size_t count)
{
	struct annotated_file *file = vec_slot(&annotation->files, lines->file);
	const struct location place = { .mapping = file->mapping };
	struct error err;
	const char *object = location_mapping_name(annotation->profile, &place);

	if (!*file->name && frame_kind_in(object) == FRAME_KERNEL)
		file->note = xstrdup("The kernel's frames have names, and no lines.");
	else if (!*file->name)
		file->note = xstrdup("The profile has no file or line for this code. Build it with "
				     "-g, or get its debug file and run `ctprof symbolize`.");
	else if (source_file_read(file->name, folders, &file->source, &err) < 0)
		file->note = xstrdup(err.text);
	else
		source_check_changes(annotation, lines, count);
	if (!file->note && text_starts_with(object, V8_MAPPING_PREFIX))
		file->note = xstrdup("V8's samples tell their function, and not the line in it.");
}

/* A profile does not tell where a function ends, but its indentation mostly does. */
static uint32_t last_line_after(const struct source_file *source, uint32_t start, uint32_t line)
{
	size_t outer = strspn(source_file_line(source, start) ?: "", " \t");
	const char *text;
	uint32_t last = line;

	for (uint32_t at = line; at <= line + (start ? MAX_LAST_LINES : CONTEXT_LINES) &&
				 (text = source_file_line(source, at));
	     at++) {
		size_t indent = strspn(text, " \t");
		bool is_outside = indent <= outer && text[indent] && !strchr("{#", text[indent]);

		if (is_outside && text[indent] == '}')
			return at;
		if (is_outside && at > line)
			break;
		last = text[indent] ? at : last;
	}
	return last;
}

static void add_quiet(struct annotation *annotation, uint32_t file, uint32_t first, uint32_t last)
{
	for (uint32_t line = first; line <= last && annotation_line_text(annotation, file, line);
	     line++)
		vec_push(&annotation->lines, (struct annotated_line){ file, .line = line });
}

/* `known` are the lines of one file that the profile tells of. */
static void add_file(struct annotation *annotation, const struct annotated_line *known,
		     size_t count)
{
	uint32_t file = known->file, shown = 0, start = 0;

	for (size_t i = 0; i < count; i++) {
		uint32_t line = known[i].line;
		uint32_t next = i + 1 < count ? known[i + 1].line : UINT32_MAX;

		if (!known[i].is_start && line)
			add_quiet(annotation, file,
				  MAX(shown + 1, line - MIN(line - 1, CONTEXT_LINES)), line - 1);
		if (!known[i].is_start || known[i].weight.total ||
		    annotation_line_text(annotation, file, line))
			vec_push(&annotation->lines, known[i]);
		if (!line)
			continue;
		start = known[i].is_start ? line : start;
		shown = next - 1;
		if (next - line > MAX_QUIET_LINES || known[i + 1].is_start)
			shown = MIN(shown, last_line_after(&annotation->files.items[file].source,
							   start, line));
		add_quiet(annotation, file, line + 1, shown);
	}
}

void annotation_add_source(struct annotation *annotation, const struct source_folders *folders)
{
	AUTO_FREE struct annotated_line *known = annotation->lines.items;
	size_t count = annotation->lines.count, files = 0;

	memset(&annotation->lines, 0, sizeof(annotation->lines));
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && known[end].file == known[first].file)
			end++;
		if (files++ < MAX_FILES_READ)
			read_file(annotation, folders, known + first, end - first);
		add_file(annotation, known + first, end - first);
	}
}
