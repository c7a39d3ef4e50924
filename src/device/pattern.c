#include "device/pattern.h"

#include <fnmatch.h>

#define DIGITS "0123456789"
#define MAX_DIGITS 9

bool pattern_matches(const char *pattern, const char *text, long *number)
{
	const char *mark = strchr(pattern, '#');

	if (number)
		*number = NO_NUMBER;
	if (!mark)
		return fnmatch(pattern, text, 0) == 0;
	for (const char *at = text; (at = strpbrk(at, DIGITS)); at += strspn(at, DIGITS)) {
		size_t length = strspn(at, DIGITS);
		AUTO_FREE char *filled = xasprintf("%.*s%.*s%s", (int)(mark - pattern), pattern,
						   (int)length, at, mark + 1);

		if (length > MAX_DIGITS || fnmatch(filled, text, 0) != 0)
			continue;
		if (number)
			*number = strtol(at, NULL, 10);
		return true;
	}
	return false;
}

bool patterns_match(const text_list *patterns, const char *text, long *number)
{
	vec_for_each(pattern, patterns)
		if (pattern_matches(*pattern, text, number))
			return true;
	return false;
}

/* Whether the text is what a name that fits the pattern starts with. */
static bool matches_start(const char *pattern, const char *text, long *number)
{
	AUTO_FREE char *start = xstrdup(pattern);

	if (pattern_matches(pattern, text, number))
		return true;
	/* Past a star, anything would do. */
	for (size_t length = strcspn(start, "*"); length > 0; length--) {
		start[length] = '\0';
		if (pattern_matches(start, text, number))
			return true;
	}
	return false;
}

bool patterns_match_cut(const text_list *patterns, const char *text, size_t limit, long *number)
{
	if (strlen(text) < limit)
		return patterns_match(patterns, text, number);
	vec_for_each(pattern, patterns) {
		if (!matches_start(*pattern, text, number))
			continue;
		AUTO_FREE char *digits = xasprintf("%ld", *number);

		/* A number at the cut may have lost some of its digits. */
		if (text_ends_with(text, digits))
			*number = NO_NUMBER;
		return true;
	}
	return false;
}

void patterns_add(text_list *patterns, const char *list)
{
	AUTO_FREE char *copy = xstrdup(list);

	for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
		item = text_trim(item);
		if (*item)
			vec_push(patterns, xstrdup(item));
	}
}
