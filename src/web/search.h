/* Finding frames by their names. */
#pragma once

#include <regex.h>
#include <stdbool.h>

enum search_mode {
	SEARCH_TEXT,  /* anywhere in the name, in any case */
	SEARCH_REGEX, /* likewise, as a POSIX extended regular expression */
	SEARCH_NAME,  /* the whole name */
};

struct search {
	const char *text;
	enum search_mode mode;
	regex_t regex;
	bool is_valid; /* one that is empty or malformed matches nothing */
};

/* `text` may be NULL, and must outlive the search. */
void search_init(struct search *search, const char *text, enum search_mode mode);
void search_deinit(struct search *search);

bool search_matches(const struct search *search, const char *name);
