/* The files behind the paths that a user names: an agent's folder stands for its windows. */
#pragma once

#include "base/moment.h"
#include "base/vec.h"

/* --since and --until. All zeros is neither. */
struct when {
	struct clock_range_end since, until;
	struct clock_range range;
	bool is_given;
};

/* These keep both texts. */
int when_set_since(struct when *when, const char *option, const char *text, struct error *err);
int when_set_until(struct when *when, const char *option, const char *text, struct error *err);

struct source {
	char *path;
	const char *operand; /* the path that the user gave: its own, or its folder's */
	bool is_from_folder;
};

/* All zeros is an empty one. */
struct sources {
	VEC(struct source) list;
	bool has_folder;
	int64_t last_start_ns, interval_ns; /* of the newest window of any time; 0 if unknown */
	struct error span;		    /* a sentence on the times of a folder's windows */
};

void sources_deinit(struct sources *sources);

bool path_is_folder(const char *path);

/* Adds the windows that may be of that time. Fails with -EISDIR if the folder has none at all. */
int sources_list_folder(const char *folder, const struct when *when, struct sources *sources,
			struct error *err);

/* Likewise, for any number of files and folders. */
int sources_list(char *const *paths, size_t count, const struct when *when, struct sources *sources,
		 struct error *err);

/* In bytes. */
uint64_t sources_size_in_folders(const struct sources *sources);

/*
 * A sentence, if the time asked for reaches into a window that an agent has yet to store; else
 * NULL. `last_end_ns` is that of the last window that was read. The caller frees it.
 */
char *sources_tell_open_window(const struct sources *sources, const struct when *when,
			       int64_t last_end_ns);

/* For when none of them gave a profile. It is -ERANGE if a time was asked for. */
int sources_explain_none(const struct sources *sources, const struct when *when, struct error *err);

/* Says what time the windows span, and what of it they miss. It sorts them. There must be one. */
void sources_say_coverage(struct clock_range *windows, size_t count);
