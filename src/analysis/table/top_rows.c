/* The order of a table's rows, what tells them apart, and their JSON. */
#include "analysis/table/top.h"

#include <inttypes.h>
#include <sys/param.h>

#include "analysis/table/function_files.h"
#include "profile/amount.h"

static uint64_t magnitude(int64_t value)
{
	return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

/* Without a base, all changes are 0. */
static int heaviest_first(const void *left, const void *right)
{
	const struct top_row *a = left, *b = right;
	int order = ORDER(magnitude(b->self_change), magnitude(a->self_change));

	order = order ?: ORDER(b->self, a->self) ?: ORDER(b->total, a->total);
	return order ?: strcmp(a->text, b->text) ?: strcmp(a->file, b->file) ?: ORDER(a->line, b->line);
}

/* Compares them from their ends, and counts the slashes that they share there. */
static int compare_ends(const char *a, const char *b, size_t *slashes)
{
	size_t i = strlen(a), j = strlen(b);

	for (*slashes = 0; i && j && a[i - 1] == b[j - 1]; i--, j--)
		*slashes += a[i - 1] == '/';
	/* A path that is all of the other's end is the same in one more part. */
	*slashes += !i != !j && (i ? a[i - 1] : b[j - 1]) == '/';
	return i && j ? ORDER(a[i - 1], b[j - 1]) : ORDER(i, j);
}

static int by_name_and_end_of_file(const void *left, const void *right)
{
	const struct top_row *a = left, *b = right;
	size_t unused;

	/* A table has each text once. */
	return ORDER((uintptr_t)a->text, (uintptr_t)b->text)
		       ?: compare_ends(a->file, b->file, &unused);
}

/* How many parts of its path tell a row from its neighbour; 0 unless they are namesakes. */
static size_t parts_to_tell(const struct top_row *row, const struct top_row *other)
{
	size_t slashes;

	if (row->text != other->text || !compare_ends(row->file, other->file, &slashes))
		return 0;
	return slashes + 1;
}

static void tell_namesakes_apart(struct top *top)
{
	struct top_row *rows = top->rows.items;

	vec_sort(&top->rows, by_name_and_end_of_file);
	for (size_t first = 0, end = 0; first < top->rows.count; first = end) {
		while (end < top->rows.count && !by_name_and_end_of_file(&rows[first], &rows[end]))
			end++;
		size_t before = first ? parts_to_tell(&rows[first], &rows[first - 1]) : 0;
		size_t after = end < top->rows.count ? parts_to_tell(&rows[first], &rows[end]) : 0;
		size_t parts = MAX(before, after) ?: top->grouping.by == BY_LINE;

		for (size_t i = first; i < end; i++)
			rows[i].telling_file = parts ? path_tail(rows[i].file, parts) : NULL;
	}
}

void top_arrange(struct top *top)
{
	tell_namesakes_apart(top);
	vec_sort(&top->rows, heaviest_first);
}

char *top_row_detail(const struct top_row *row)
{
	const char *file = row->telling_file;

	if (row->caller && row->caller_total == row->total)
		return xasprintf(" (under %s)", row->caller);
	if (row->caller)
		return xasprintf(" (%s under %s)",
				 percent_of(row->caller_total, row->total, false).text,
				 row->caller);
	if (row->line)
		return xasprintf(" (%s:%" PRId64 ")", file && *file ? file : "?", row->line);
	return (file && *file) || row->task_name ? xasprintf(" (%s)", row->task_name ?: file)
						 : xstrdup("");
}

void top_write_identity(const struct top *top, const struct top_row *row, struct json *json)
{
	bool is_line = top->grouping.by == BY_LINE;

	json_text(json, "name", row->text);
	if (is_line || (*row->file && (row->telling_file || top->writes_all_files)))
		json_text(json, "file", row->file);
	if (is_line)
		json_integer(json, "line", row->line);
	if (row->caller)
		json_text(json, "caller", row->caller);
	if (row->task_name)
		json_text(json, "task_name", row->task_name);
	if (row->is_missing)
		json_bool(json, "missing", true);
}

void top_write_json(const struct top *top, size_t max_rows, FILE *to)
{
	SCOPED(json_deinit) struct json json;

	json_init(&json, to, false);
	json_begin_object(&json, NULL);
	measure_write_json(&top->measure, top->total, &json);
	if (top->has_changes)
		json_integer(&json, "base_total", top->base_total);
	unsampled_write_json(top->unsampled, &json);
	json_begin_array(&json, "functions");
	for (size_t i = 0; i < top->rows.count && i < max_rows; i++) {
		const struct top_row *row = &top->rows.items[i];

		json_begin_object(&json, NULL);
		top_write_identity(top, row, &json);
		json_integer(&json, "self", row->self);
		json_integer(&json, "total", row->total);
		if (top->has_changes) {
			json_integer(&json, "self_change", row->self_change);
			json_integer(&json, "total_change", row->total_change);
			json_integer(&json, "base_self", row->base_self);
			json_integer(&json, "base_total", row->base_total);
		}
		json_end_object(&json);
	}
	json_end_array(&json);
	json_end_object(&json);
}
