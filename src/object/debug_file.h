/* Finds the files that hold an object's debug information, and makes sure that they match. */
#pragma once

#include "object/object.h"

/* Sets debug_fd and supplement_fd, from the target's root or, by build id, from ours. */
void debug_files_find(struct object *object);

/* Opens a split DWARF file in the target's root, or returns -1. libdw checks its unit id. */
int debug_file_open_split(const struct object *object, const char *path);

/* Whether `fd` holds DWARF of its own. */
bool debug_file_has_dwarf(int fd);
