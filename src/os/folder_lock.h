/* Folders that one agent at a time may write in. */
#pragma once

#include "base/error.h"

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
