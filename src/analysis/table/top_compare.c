/*
 * Pairs the rows of two tables. A rebuild moves files to other folders and functions to other
 * lines. So rows that are not the same pair by ever shorter ends of their paths, where that is
 * unambiguous, and a line by its distance from its function's start.
 */
#include "analysis/table/top.h"

#include <inttypes.h>

#include "analysis/table/function_files.h"

#define WHOLE_PATH SIZE_MAX
#define MOST_PARTS 8
#define BOTH_SIDES 3 /* a bit for each */

enum likeness {
	IDENTICAL,
	SPELLED_ALIKE, /* but for . and .. in the path, and ; for : in the name */
	MOVED,	       /* and a line counts from its function's start */
};

/* Numbers count from 1. */
struct rows_of_key {
	uint32_t counts[2], numbers[2]; /* of ours and the base's; the number is the last one's */
};

struct pairing {
	struct top *top;
	const struct top *base;
	uint32_t *partners;    /* by the base's row: the number of ours, or 0 */
	bool *is_paired;       /* by our row */
	vec_u32 candidates[2]; /* the numbers of the rows of each side that are still looked at */
	bool has_start_lines;
};

static void pairing_deinit(struct pairing *pairing)
{
	free(pairing->partners);
	free(pairing->is_paired);
	vec_free(&pairing->candidates[0]);
	vec_free(&pairing->candidates[1]);
}

static bool has_paths_as_texts(const struct top *top)
{
	return top->grouping.by == BY_FILE || top->grouping.by == BY_OBJECT;
}

/* `parts` is how much of the path counts. The caller frees it. */
static char *key_of(const struct pairing *pairing, const struct top_row *row, size_t parts,
		    enum likeness likeness)
{
	if (likeness == IDENTICAL)
		return xasprintf("%" PRId64 " %" PRId64 " %s\n%s", row->start_line, row->line,
				 row->text, row->file);
	AUTO_FREE char *path = path_plain(has_paths_as_texts(pairing->top) ? row->text : row->file);

	if (has_paths_as_texts(pairing->top))
		return xstrdup(path_tail(path, parts ?: 1));
	AUTO_FREE char *name = flame_pairing_name(row->text);
	uint64_t start = pairing->has_start_lines ? row->start_line : 0;

	return xasprintf("%" PRIu64 " %" PRIu64 " %s\n%s", likeness == MOVED ? 0 : start,
			 (uint64_t)row->line - start, name, path_tail(path, parts));
}

static void pair_by(struct pairing *pairing, size_t parts, enum likeness likeness)
{
	const struct top *sides[] = { pairing->top, pairing->base };
	SCOPED(pool_deinit) struct pool keys = { 0 };
	AUTO_VEC VEC(struct rows_of_key) by_key = { 0 };

	for (size_t side = 0; side < ARRAY_SIZE(sides); side++)
		vec_for_each(number, &pairing->candidates[side]) {
			const struct top_row *row = &sides[side]->rows.items[*number - 1];
			AUTO_FREE char *key = key_of(pairing, row, parts, likeness);
			struct rows_of_key *rows = vec_slot(&by_key, pool_intern_text(&keys, key));

			rows->counts[side]++;
			rows->numbers[side] = *number;
		}
	vec_for_each(rows, &by_key) {
		uint32_t ours = rows->numbers[0], theirs = rows->numbers[1];

		if (rows->counts[0] != 1 || rows->counts[1] != 1 || pairing->is_paired[ours - 1] ||
		    pairing->partners[theirs - 1])
			continue;
		pairing->partners[theirs - 1] = ours;
		pairing->is_paired[ours - 1] = true;
	}
}

static bool has_start_lines(const struct top *top)
{
	vec_for_each(row, &top->rows)
		if (row->start_line)
			return true;
	return false;
}

static uint32_t name_id(struct pool *names, const struct top *top, uint32_t number)
{
	const char *text = top->rows.items[number - 1].text;
	AUTO_FREE char *name =
		flame_pairing_name(has_paths_as_texts(top) ? path_tail(text, 1) : text);

	return pool_intern_text(names, name);
}

/* Keeps the rows whose name has an unpaired row on each side, which are few. */
static void narrow_candidates(struct pairing *pairing)
{
	const struct top *sides[] = { pairing->top, pairing->base };
	SCOPED(pool_deinit) struct pool names = { 0 };
	AUTO_VEC vec_u32 open_sides = { 0 };

	for (size_t side = 0; side < ARRAY_SIZE(sides); side++)
		vec_for_each(number, &pairing->candidates[side]) {
			bool is_open = side ? !pairing->partners[*number - 1]
					    : !pairing->is_paired[*number - 1];

			*vec_slot(&open_sides, name_id(&names, sides[side], *number)) |= is_open
											 << side;
		}
	for (size_t side = 0; side < ARRAY_SIZE(sides); side++)
		vec_keep(number, &pairing->candidates[side],
			 *vec_slot(&open_sides, name_id(&names, sides[side], *number)) ==
				 BOTH_SIDES);
}

/* Within one profile, what differs is something else. */
static void pair_rows(struct pairing *pairing)
{
	pairing->has_start_lines = has_start_lines(pairing->top) && has_start_lines(pairing->base);
	for (uint32_t number = 1; number <= pairing->top->rows.count; number++)
		vec_push(&pairing->candidates[0], number);
	for (uint32_t number = 1; number <= pairing->base->rows.count; number++)
		vec_push(&pairing->candidates[1], number);
	pair_by(pairing, WHOLE_PATH, IDENTICAL);
	narrow_candidates(pairing);
	pair_by(pairing, WHOLE_PATH, SPELLED_ALIKE);
	if (pairing->top->frames.profile == pairing->base->frames.profile)
		return;
	pair_by(pairing, WHOLE_PATH, MOVED);
	for (size_t parts = MOST_PARTS + 1; parts--;)
		pair_by(pairing, parts, MOVED);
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
	SCOPED(free_pointer_at)
	struct top theirs = { .grouping = base->grouping, .frames.profile = base->frames.profile };

	vec_for_each(row, &base->rows)
		vec_push(&theirs.rows, *row);
	if (top->grouping.by == BY_FUNCTION) {
		join_namesakes(&theirs, top);
		join_namesakes(top, base);
	}
	SCOPED(pairing_deinit)
	struct pairing pairing = { top, &theirs, xcalloc(theirs.rows.count + 1, sizeof(uint32_t)),
				   .is_paired = xcalloc(top->rows.count + 1, sizeof(bool)) };

	pair_rows(&pairing);
	vec_for_each(before, &theirs.rows) {
		uint32_t number = pairing.partners[before - theirs.rows.items];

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
