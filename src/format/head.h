/* Looking at the first bytes of a text, to tell its format. */
#pragma once

#include "base/cursor.h"
#include "base/text.h"

/*
 * Fills an empty list with the first whole lines, blank ones included. Those that start with # do
 * not count towards `max_count`. A first line that is longer than the head is there as far as it
 * goes.
 */
void head_lines(struct bytes head, size_t max_count, text_list *lines);

/* What follows white space and comment lines. */
struct bytes head_skip_comments(struct bytes head);

/* Whether the head starts with this bracket, and one of `followers` or nothing comes next. */
bool head_starts_json(struct bytes head, char bracket, const char *followers);

/* Whether it starts a JSON object whose first member has one of these names. A NULL ends them. */
bool head_has_first_key(struct bytes head, const char *const *keys);

static inline const char *skip_blanks(const char *text)
{
	return text + strspn(text, " \t");
}

static inline bool is_blank(const char *text)
{
	return !*skip_blanks(text);
}
