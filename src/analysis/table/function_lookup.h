/* Finds the function that someone means. */
#pragma once

#include "analysis/query.h"

/* It owns its texts. All zeros is an empty one. */
struct function_match {
	char *name;	    /* as `top` has it */
	char *file;	    /* likewise, so "" for none; NULL stands for all its namesakes */
	bool has_namesakes; /* in other files */
};

/*
 * `wanted` is a name as people type it: whole, or without its class, namespace or parameters, or
 * any part of it, and perhaps as FILE:NAME or "NAME (FILE)". Where several fit equally well, the
 * one that has weight in the query counts. Fails with -ENOENT or -ENOTUNIQ, and names those that
 * come close.
 */
int function_lookup(const struct profile *profile, const struct view_query *query,
		    const char *wanted, struct function_match *match, struct error *err);

/* For the name and file of a row or a frame. `file` may be NULL. It may match nothing. */
void function_match_exact(const struct profile *profile, const char *name, const char *file,
			  struct function_match *match);

void function_match_deinit(struct function_match *match);

/* Whether it is the function with this name, which belongs to this file. */
static inline bool function_match_is(const struct function_match *match, const char *name,
				     const char *file)
{
	return !strcmp(match->name, name) && (!match->file || !strcmp(match->file, file));
}
