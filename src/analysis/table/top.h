/* Where a profile's weight lies. */
#pragma once

#include "analysis/flame/flame.h"
#include "analysis/table/grouping.h"

struct weights {
	int64_t self, total;
};

/* Its texts are those of its table. */
struct top_row {
	/* A function's name or one made from its address, a path, or a label's value. */
	const char *text;
	uint32_t name; /* a function's name as a string of the profile; 0 for a made one */
	int64_t self;  /* in samples whose leaf it is */
	int64_t total; /* in samples that have it anywhere, counted once each */

	const char *file;	  /* of a function or a line, or "" */
	const char *telling_file; /* the end of it that tells the row from others, or NULL */
	int64_t line, start_line; /* of a line, and of its function if that starts in `file` */
	struct weights namesakes; /* of all functions with its name together */
	const char *caller;	  /* without a symbol: its heaviest nearest named caller, or NULL */
	int64_t caller_total;
	const char *task_name; /* of a pid or a tid, or NULL */
	bool is_missing;       /* it stands for what has no such label, file or object */

	/* After top_compare(). The base's values are not scaled. */
	int64_t self_change, total_change, base_self, base_total;
};

/* All zeros is an empty one. */
struct top {
	VEC(struct top_row) rows; /* by self, then by total, heaviest first */
	int64_t total, base_total;
	struct measure measure;
	struct grouping grouping;
	struct unsampled unsampled;
	bool has_changes;
	bool writes_all_files; /* set it for JSON with each function's file, not only namesakes' */
	struct frame_table frames;
};

/* One row for each function, inlined ones too. See function_files.h for what is one function. */
int top_build(const struct profile *profile, const struct view_query *query, struct top *top,
	      struct error *err);
void top_deinit(struct top *top);

/* By any key. Its texts must outlive the table. */
int top_build_by(const struct profile *profile, const struct view_query *query,
		 const struct grouping *grouping, struct top *top, struct error *err);

/* By the functions that a flame tree with these options has. */
int top_build_flavored(const struct profile *profile, const struct view_query *query,
		       const struct flame_options *options, struct top *top, struct error *err);

/* By those of an upright tree, whose frames it takes over. */
void top_from_flame(struct flame *flame, bool omits_processes, struct top *top);

/* The named functions of a whole profile. `value` indexes the sample types. */
void top_functions(const struct profile *profile, size_t value, struct top *top);

/*
 * Sets each row's change from a base whose values are multiplied by `scale`, and adds the rows
 * that only the base has. The largest changes then come first.
 */
void top_compare(struct top *top, const struct top *base, double scale);

/* For after rows have changed: sorts them, and sets their `telling_file`. */
void top_arrange(struct top *top);

/* {sample_type, unit, total, functions: [{name, self, total}]}, with the first `max_rows`. */
void top_write_json(const struct top *top, size_t max_rows, FILE *to);

/* What follows a row's name in a table, such as " (util.c:12)", or "". The caller frees it. */
char *top_row_detail(const struct top_row *row);

/* Adds `name`, and whatever else tells what a row is, to the object that is being written. */
void top_write_identity(const struct top *top, const struct top_row *row, struct json *json);

/* The weight of the samples whose leaf is each location, by its id. The caller frees it. */
int64_t *top_self_by_location(const struct profile *profile, size_t value);
