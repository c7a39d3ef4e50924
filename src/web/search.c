#include "web/search.h"

#include <string.h>

#include "base/lock.h"
#include "base/memory.h"

#define DIGITS "0123456789abcdef"
#define MARKS_PER_DIGIT 4

void name_book_deinit(struct name_book *book)
{
	pool_deinit(&book->names);
}

static uint32_t number_of(struct name_book *book, const char *name, const char *file)
{
	AUTO_FREE char *key = xasprintf("%s%c%s", name, '\0', file);
	WITH_LOCK(&book->lock);

	return pool_intern(&book->names, key, strlen(name) + 1 + strlen(file));
}

bool search_is_valid(const struct search *search)
{
	size_t length = strspn(search->marks, DIGITS);

	return !search->marks[length] && length * MARKS_PER_DIGIT >= search->known;
}

bool search_matches(const struct search *search, const char *name, const char *file)
{
	if (!search->marks)
		return false;
	uint32_t number = number_of(search->book, name, file);

	if (number >= search->known)
		return false;
	char digit = search->marks[number / MARKS_PER_DIGIT];
	unsigned bits = digit <= '9' ? digit - '0' : digit - 'a' + 10;

	return bits >> (number % MARKS_PER_DIGIT) & 1;
}

void search_write_new_names(const struct search *search, struct json *json)
{
	WITH_LOCK(&search->book->lock);
	const struct pool *names = &search->book->names;

	json_begin_array(json, "new_names");
	for (uint32_t number = search->known; number <= pool_count(names); number++)
		json_text(json, NULL, pool_text(names, number));
	json_end_array(json);
	json_begin_array(json, "new_files");
	for (uint32_t number = search->known; number <= pool_count(names); number++)
		json_text(json, NULL, number ? strchr(pool_text(names, number), '\0') + 1 : "");
	json_end_array(json);
}
