/* Reads a source file that a profile names. A profile is untrusted, and could name any file. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"
#include "base/text.h"

#define MAX_SOURCE_SIZE ((size_t)32 << 20)

/* Where sources may have moved to. */
struct source_folders {
	const char *const *paths;
	size_t count;
};

/* Fails if one is no folder. */
int source_folders_check(const struct source_folders *folders, struct error *err);

/* All zeros is an empty one. */
struct source_file {
	char *path;	/* where it was found */
	bool has_moved; /* that is in one of the folders */
	int64_t modified_ns;
	VEC(char) text;
	vec_u32 starts; /* of its lines there, each of which ends in a NUL */
};

/*
 * Tries the longest end of the name that any folder has, and then the name itself. It reads with
 * the rights of the user behind sudo, and only a regular file of text that is a source by its real
 * name: no link leads to another kind of file. The error is a sentence for the user.
 */
int source_file_read(const char *name, const struct source_folders *folders,
		     struct source_file *file, struct error *err);
void source_file_deinit(struct source_file *file);

/* Lines count from 1. NULL if it has no such line. */
const char *source_file_line(const struct source_file *file, uint32_t line);

/* When a file was modified, in nanoseconds since the epoch. */
int64_t source_file_time(const struct stat *status);
