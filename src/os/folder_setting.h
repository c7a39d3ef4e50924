/*
 * Numbers that a folder remembers from one run to the next: in extended attributes, or in hidden
 * files where the file system has none. All with the caller's rights.
 */
#pragma once

#include <stdint.h>

/* 0 if it has none. */
uint64_t folder_setting_read(int folder_fd, const char *name);

/* Returns 0 or a negative errno. */
int folder_setting_write(int folder_fd, const char *name, uint64_t value);

/*
 * For a folder that remembers no limit: the least multiple of `usual` that holds what it has.
 * Whoever filled it may have allowed more than is usual.
 */
static inline uint64_t folder_limit_for(uint64_t held, uint64_t usual)
{
	return held <= usual ? usual : (held / usual + 1) * usual;
}
