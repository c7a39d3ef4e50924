/*
 * Finding frames by their names and files. The page decides which names match, so that the graph
 * and the table agree, and no pattern runs here. It learns the names from us, and says which match
 * by number.
 */
#pragma once

#include <pthread.h>

#include "base/json.h"
#include "base/pool.h"

/*
 * Every name that a search has met, once for each file, numbered from 0. Numbers never change, and
 * any thread may use it. Start with { .lock = PTHREAD_MUTEX_INITIALIZER }.
 */
struct name_book {
	pthread_mutex_t lock;
	struct pool names; /* each is a name, a zero byte and a file */
};

void name_book_deinit(struct name_book *book);

struct search {
	struct name_book *book;
	uint32_t known; /* how many of its names the page has */
	/* A hex digit for each four of them, the first in its lowest bit. NULL for no search. */
	const char *marks;
};

/* Whether there are enough marks, and nothing else. */
bool search_is_valid(const struct search *search);

/* A name that the page lacks does not match. */
bool search_matches(const struct search *search, const char *name, const char *file);

/* Adds new_names and new_files, those that the page lacks. If there are any, it should ask again.
 */
void search_write_new_names(const struct search *search, struct json *json);
