/* Shell patterns, in which # also stands for a device's number. */
#pragma once

#include "base/text.h"

#define NO_NUMBER (-1L)

/* Sets `*number`, unless that is NULL, to what # stood for, or to NO_NUMBER. */
bool pattern_matches(const char *pattern, const char *text, long *number);
bool patterns_match(const text_list *patterns, const char *text, long *number);

/* The same for a name that the kernel may have cut to `limit` characters. `number` is needed. */
bool patterns_match_cut(const text_list *patterns, const char *text, size_t limit, long *number);

/* Appends the items of a list with commas, without the blanks around them. */
void patterns_add(text_list *patterns, const char *list);
