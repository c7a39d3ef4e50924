/* Folded stacks, as FlameGraph's scripts write and read them: `outer;...;leaf COUNT`. */
#pragma once

#include "format/format.h"

/* With two counts on every line, the second is `samples`, and the first is of this type. */
#define FOLDED_BEFORE_TYPE "before"

struct folded_suffix {
	const char *suffix, *libtype;
};

/* Ends with NULLs. */
extern const struct folded_suffix folded_suffixes[];

/* Where the count that ends a text starts, or NULL. White space precedes it. */
const char *folded_find_count(const char *text, size_t length);

bool folded_matches(struct bytes head);
int folded_read(struct import *import, struct error *err);
int folded_write(const struct profile *profile, const struct measure *measure, FILE *to,
		 struct error *err);
