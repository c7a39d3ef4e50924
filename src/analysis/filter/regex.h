/* Regular expressions, tried on the texts of a pool. Both may come from strangers. */
#pragma once

#include "base/error.h"
#include "base/pool.h"
#include "base/text.h"

#define MAX_PATTERN_LENGTH 16384

/* `name` is the option's, and starts the error. */
int regex_check(const char *name, const char *pattern, struct error *err);

/*
 * Sets `*matches`, by text id, to whether any of the patterns matches somewhere in that text. Fails
 * for a pattern that takes too long. The caller frees the array, also then.
 */
int regex_match_all(const text_list *patterns, const struct pool *texts, bool **matches,
		    struct error *err);
