/* What a change from a base means. */
#pragma once

#include "analysis/query.h"

#define COMPARE_BY_NAMES "share|amount|rate"

enum compare_by {
	COMPARE_BY_SHARE,  /* the base is scaled to the same total */
	COMPARE_BY_AMOUNT, /* it is taken as it is */
	COMPARE_BY_RATE,   /* it is scaled to the same length of time */
};

struct comparison_side {
	const struct profile *profile;
	const struct view_query *query;
	int64_t total;
	int64_t recorded_ns; /* within the query's range; 0 if unknown */
};

struct comparison {
	struct comparison_side ours, base;
	enum compare_by by;
};

/* Returns false for a name that is none of COMPARE_BY_NAMES. */
bool compare_by_find(const char *name, enum compare_by *by);
const char *compare_by_name(enum compare_by by);

/* Whether a profile is of a command from its start to its end, and not of a span of time. */
bool profile_is_whole_run(const struct profile *profile);

struct comparison_side comparison_side_of(const struct profile *profile,
					  const struct view_query *query, int64_t total);

/* By amount between whole runs, by rate between spans of time, and by share for bare counts. */
enum compare_by comparison_default(const struct comparison *comparison);

/* Fails with -EINVAL if the two sides cannot be compared in that way. */
int comparison_check(const struct comparison *comparison, struct error *err);

/* What the base's values are multiplied by. */
double comparison_scale(const struct comparison *comparison);

/* How the selection's total has changed. */
struct growth {
	enum compare_by by;
	double change; /* 0.2 for 20% more */
	/*
	 * By share, the totals are equal. So what changes is the selection's share of what the
	 * filters on frames choose from, or without those, of all in its range.
	 */
	double share, base_share;
	bool is_of_all; /* by share, and nothing narrows it */
};

int comparison_growth(const struct comparison *comparison, struct growth *growth,
		      struct error *err);
