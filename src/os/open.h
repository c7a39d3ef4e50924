/* Careful opening of files that others control. */
#pragma once

#include "base/file.h"

/*
 * Opens a regular file for reading, or returns -1. Anything else (a FIFO, a device, a file of /proc
 * or /sys) is never opened, since that alone can block or act.
 */
int file_open_regular(const char *path);

/* Its text, as file_read_fd() gives it. */
char *file_read_regular(const char *path, size_t limit);

/* As file_open_regular(), with `root_fd` as the root: no symbolic link or ".." leads out of it. */
int file_open_in_root(int root_fd, const char *path);

/* Likewise for a folder. The descriptor is O_PATH. */
int folder_open_in_root(int root_fd, const char *path);

/* A task's root folder, as O_PATH, or -1. */
int folder_open_root_of(uint32_t tid);

/* Raises our limit on descriptors. Every CPU takes a few, and every object up to three. */
void file_allow_many(void);

/*
 * A stand-in for openat2(RESOLVE_IN_ROOT), which some sandboxes and kernels before 5.6 lack. It
 * opens the path as O_PATH, and `flags` is 0 or O_DIRECTORY. Returns -1 with errno set.
 */
int path_walk_in_root(int root_fd, const char *path, int flags);
