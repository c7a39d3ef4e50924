/* A stand-in for openat2(RESOLVE_IN_ROOT), which some sandboxes and kernels before 5.6 lack. */
#pragma once

/*
 * Opens a path as O_PATH, with `root_fd` as the root: no symbolic link or ".." leads out of it.
 * `flags` is 0 or O_DIRECTORY. Returns -1 with errno set.
 */
int path_walk_in_root(int root_fd, const char *path, int flags);
