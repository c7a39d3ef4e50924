#include "process/maps.h"

static void unescape_newlines(char *path)
{
	for (char *at = path; (at = strstr(at, "\\012"));) {
		*at++ = '\n';
		memmove(at, at + 3, strlen(at + 3) + 1);
	}
}

/* Reads a number, and passes the one character after it. */
static uint64_t next_field(char **at, int base)
{
	uint64_t value = strtoull(*at, at, base);

	*at += **at != '\0';
	return value;
}

bool maps_next_line(char **text, struct maps_line *line)
{
	struct mapping_facts *facts = &line->facts;
	char *at = strsep(text, "\n");

	if (!at)
		return false;
	*facts = (struct mapping_facts){ .start = next_field(&at, 16) };
	facts->end = next_field(&at, 16);
	if (strnlen(at, 5) < 5)
		return false;
	line->is_executable = at[2] == 'x';
	at += 5;
	facts->file_offset = next_field(&at, 16);
	facts->id.major = next_field(&at, 16);
	facts->id.minor = next_field(&at, 16);
	facts->id.inode = next_field(&at, 10);
	at += strspn(at, " ");
	unescape_newlines(at);
	facts->path = at;
	return true;
}
