/* What the rows of a table stand for. */
#pragma once

#include "analysis/table/function_lookup.h"

enum group_by {
	BY_FUNCTION,
	BY_LINE,
	BY_FILE,
	BY_OBJECT,
	BY_LABEL,
};

/* Which frames count, as seen from one function. */
enum relation {
	RELATION_ANY,
	RELATION_ITSELF,
	RELATION_CALLER,
	RELATION_CALLEE,
};

/* It owns nothing. All zeros is by function. */
struct grouping {
	enum group_by by;
	const char *label;	/* its key */
	bool has_all_functions; /* also those without weight */
	enum relation relation;
	const struct function_match *function;
};

/* `key` is function, line, file or object, or a label's key, perhaps after "label:". */
struct grouping grouping_of(const char *key);

/* That key, without "label:". */
const char *grouping_name(const struct grouping *grouping);

/* Fails with -ENOENT for a label that neither has, and lists their keys. `base` may be NULL. */
int grouping_check(const struct grouping *grouping, const struct profile *profile,
		   const struct profile *base, struct error *err);

/* Adds the keys of the samples' labels that are not yet in the pool. */
void profile_list_label_keys(const struct profile *profile, struct pool *keys);
