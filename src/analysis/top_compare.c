/*
 * Pairs the rows of two tables. A rebuild moves files to other folders and functions to other
 * lines. So rows that are not the same pair by ever shorter ends of their paths, where that is
 * unambiguous, and a line by its distance from its function's start.
 */
#include "analysis/top.h"

#include <inttypes.h>

#include "analysis/function_files.h"

#define WHOLE_PATH SIZE_MAX
#define MOST_PARTS 8

/* Numbers count from 1. */
struct rows_of_key {
	uint32_t counts[2], numbers[2]; /* of ours and the base's; the number is the last one's */
};

struct pairing {
	struct top *top;
	const struct top *base;
	uint32_t *partners; /* by the base's row: the number of ours, or 0 */
	bool *is_paired;    /* by our row */
	size_t unpaired;    /* of the base's rows */
	bool has_start_lines;
};

static bool has_paths_as_texts(const struct top *top)
{
	return top->grouping.by == BY_FILE || top->grouping.by == BY_OBJECT;
}

/* `parts` is how much of the path counts. The caller frees it. */
static char *key_of(const struct pairing *pairing, const struct top_row *row, size_t parts,
		    bool is_exact)
{
	AUTO_FREE char *path = path_plain(has_paths_as_texts(pairing->top) ? row->text : row->file);

	if (has_paths_as_texts(pairing->top))
		return xstrdup(is_exact ? row->text : path_tail(path, parts ?: 1));
	AUTO_FREE char *name = flame_pairing_name(row->text);
	uint64_t start = pairing->has_start_lines ? row->start_line : 0;

	return xasprintf("%" PRIu64 " %" PRIu64 " %s\n%s", is_exact ? start : 0,
			 (uint64_t)row->line - start, name, path_tail(path, parts));
}

static void pair_by(struct pairing *pairing, size_t parts, bool is_exact)
{
	const struct top *sides[] = { pairing->top, pairing->base };
	SCOPED(pool_deinit) struct pool keys = { 0 };
	AUTO_VEC VEC(struct rows_of_key) by_key = { 0 };

	for (size_t side = 0; pairing->unpaired && side < ARRAY_SIZE(sides); side++)
		vec_for_each(row, &sides[side]->rows) {
			AUTO_FREE char *key = key_of(pairing, row, parts, is_exact);
			struct rows_of_key *rows = vec_slot(&by_key, pool_intern_text(&keys, key));

			rows->counts[side]++;
			rows->numbers[side] = row - sides[side]->rows.items + 1;
		}
	vec_for_each(rows, &by_key) {
		uint32_t ours = rows->numbers[0], theirs = rows->numbers[1];

		if (rows->counts[0] != 1 || rows->counts[1] != 1 || pairing->is_paired[ours - 1] ||
		    pairing->partners[theirs - 1])
			continue;
		pairing->partners[theirs - 1] = ours;
		pairing->is_paired[ours - 1] = true;
		pairing->unpaired--;
	}
}

static bool has_start_lines(const struct top *top)
{
	vec_for_each(row, &top->rows)
		if (row->start_line)
			return true;
	return false;
}

/* Within one profile, what differs is something else. */
static void pair_rows(struct pairing *pairing)
{
	pairing->has_start_lines = has_start_lines(pairing->top) && has_start_lines(pairing->base);
	pair_by(pairing, WHOLE_PATH, true);
	if (pairing->top->frames.profile == pairing->base->frames.profile)
		return;
	pair_by(pairing, WHOLE_PATH, false);
	for (size_t parts = MOST_PARTS + 1; parts--;)
		pair_by(pairing, parts, false);
}

/* Where the other side has a name without any file, as folded stacks do, namesakes become one. */
static void join_namesakes(struct top *top, const struct top *other)
{
	SCOPED(pool_deinit) struct pool fileless = { 0 }, joined = { 0 };

	vec_for_each(row, &other->rows)
		if (!*row->file && !row->telling_file)
			pool_intern_text(&fileless, row->text);
	vec_for_each(row, &top->rows) {
		if (!row->telling_file || !pool_find_text(&fileless, row->text))
			continue;
		bool is_first = !pool_find_text(&joined, row->text);

		pool_intern_text(&joined, row->text);
		*row = (struct top_row){ is_first ? row->text : NULL, row->name,
					 row->namesakes.self, row->namesakes.total, .file = "" };
	}
	vec_keep(row, &top->rows, row->text);
}

static const char *own_text(struct top *top, const char *text)
{
	return text ? frame_table_text(&top->frames, pool_intern_text(&top->frames.texts, text))
		    : NULL;
}

static void add_gone_row(struct top *top, const struct top_row *before)
{
	vec_push(&top->rows, (struct top_row){ .text = own_text(top, before->text),
					       .file = own_text(top, before->file),
					       .line = before->line,
					       .task_name = own_text(top, before->task_name),
					       .is_missing = before->is_missing });
}

void top_compare(struct top *top, const struct top *base, double scale)
{
	SCOPED(free_pointer_at) struct top theirs = { .frames.profile = base->frames.profile };

	vec_for_each(row, &base->rows)
		vec_push(&theirs.rows, *row);
	if (top->grouping.by == BY_FUNCTION) {
		join_namesakes(&theirs, top);
		join_namesakes(top, base);
	}
	AUTO_FREE uint32_t *partners = xcalloc(theirs.rows.count + 1, sizeof(*partners));
	AUTO_FREE bool *is_paired = xcalloc(top->rows.count + 1, sizeof(*is_paired));

	pair_rows(&(struct pairing){ top, &theirs, partners, is_paired,
				     .unpaired = theirs.rows.count });
	vec_for_each(before, &theirs.rows) {
		uint32_t number = partners[before - theirs.rows.items];

		if (!number)
			add_gone_row(top, before);
		struct top_row *row = vec_slot(&top->rows, (number ?: top->rows.count) - 1);

		row->base_self = before->self;
		row->base_total = before->total;
	}
	vec_for_each(row, &top->rows) {
		row->self_change = round_value((double)row->self - scale * (double)row->base_self);
		row->total_change =
			round_value((double)row->total - scale * (double)row->base_total);
	}
	top->has_changes = true;
	top->base_total = base->total;
	top_arrange(top);
}
