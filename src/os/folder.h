/*
 * Opens the folders that ctprof writes in. A path to one may lead through places where other users
 * can put things, and the kernel's fs.protected_symlinks may be off.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/error.h"

/* Whether it belongs to root, or to the caller. */
bool file_is_ours(const struct stat *status);

/* Whether we are root, and it is another user's in a folder that is open to all, like /tmp. */
bool file_is_planted(const struct stat *status, const struct stat *folder);

/*
 * Returns an O_PATH descriptor, or a negative errno. `path` starts from `start_fd`. With root's
 * rights, another user's symbolic link is followed only to a folder of that user's, and never out
 * of one where anyone may write. The error names no path but the part that is at fault.
 */
int folder_open(int start_fd, const char *path, struct error *err);

/*
 * The same, but it makes what is missing, with the caller's rights. Whoever made it first could
 * read and replace what is put there, so it also refuses a planted folder, and any link of another
 * user's as its last part. The error names the whole path.
 */
int folder_make(const char *path, struct error *err);

/* What to do on a file system that has no locks. */
enum folder_lock_need {
	FOLDER_LOCK_IF_POSSIBLE,
	FOLDER_LOCK_REQUIRED,
};

/*
 * Makes a folder as folder_make() does, and checks that the caller may write in it. Returns a
 * descriptor that holds its lock, or a negative errno: -EBUSY if the lock is taken.
 */
int folder_lock(const char *path, enum folder_lock_need need, struct error *err);

/* Where the link that an O_PATH descriptor stands for leads. The caller frees it. */
char *link_read(int fd);
