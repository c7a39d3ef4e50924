#include "analysis/name_patterns.h"

#include <fnmatch.h>
#include <string.h>

#include "base/memory.h"

/* What tells a name lies near its start, and a longer one would only take time. */
#define MAX_TEXT_LENGTH 512

bool name_matches(const char *text, const char *patterns)
{
	AUTO_FREE char *start = xstrndup(text, MAX_TEXT_LENGTH), *copy = xstrdup(patterns);

	for (char *rest = copy, *pattern; *text && (pattern = strsep(&rest, " "));)
		if ((*pattern == *text || strchr("*?[", *pattern)) && !fnmatch(pattern, start, 0))
			return true;
	return false;
}
