/* Finds the files that hold an object's debug information, and makes sure that they match. */
#pragma once

#include "object/object.h"

/* Sets debug_fd, supplement_fd and package_fd, from the target's root or by build id from ours. */
void debug_files_find(struct object *object);

/* Where distributions install the file for a build id of 2 digits or more. To be freed. */
char *debug_file_path(const char *build_id);

/* The build id of the supplement that is still missing, for the caller to free; else NULL. */
char *debug_files_missing_supplement(const struct object *object);

/*
 * Takes over a file from a source that the user has named, and keeps it if the object lacks it:
 * as its debug file or its supplement. A file with neither a build id nor code to compare is kept
 * only if `is_vouched_for`.
 */
void debug_files_offer(struct object *object, int fd, bool is_vouched_for);

/* Opens a split DWARF file, or returns -1. libdw checks its unit id. */
int debug_file_open_split(const struct object *object, const char *path);

/* The name of a package in the object's split_folder. */
#define DEBUG_PACKAGE_NAME "package.dwp"

/* That of a split file there. The caller frees it. */
char *debug_file_split_name(const char *path);

enum debug_richness {
	HAS_NOTHING,
	HAS_SYMBOL_TABLE,
	HAS_DWARF,
};

enum debug_richness debug_file_richness(int fd);
