#include "web/search.h"

#include <string.h>

void search_init(struct search *search, const char *text, enum search_mode mode)
{
	*search = (struct search){ text, mode, .is_valid = text && *text };
	if (search->is_valid && mode == SEARCH_REGEX)
		search->is_valid =
			!regcomp(&search->regex, text, REG_EXTENDED | REG_ICASE | REG_NOSUB);
}

void search_deinit(struct search *search)
{
	if (search->is_valid && search->mode == SEARCH_REGEX)
		regfree(&search->regex);
}

bool search_matches(const struct search *search, const char *name)
{
	if (!search->is_valid)
		return false;
	if (search->mode == SEARCH_REGEX)
		return !regexec(&search->regex, name, 0, NULL, 0);
	return search->mode == SEARCH_NAME ? !strcmp(name, search->text)
					   : strcasestr(name, search->text) != NULL;
}
