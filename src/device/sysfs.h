/* Small reads of /sys, /proc and /dev. What is missing is an ordinary result. */
#pragma once

#include "base/text.h"

/* The caller frees what these two return. They return NULL for what is missing or empty. */
char *sysfs_text(const char *folder, const char *name);	     /* without white space at its ends */
char *sysfs_link_name(const char *folder, const char *name); /* the last part of the target */

/* For a file that asks a driver or a process, which may be hung; see guarded_read(). */
char *sysfs_text_guarded(uint64_t key, const char *folder, const char *name);

/* `base` is as for strtol(). */
long sysfs_number(const char *folder, const char *name, int base, long fallback);

/* Appends the paths that match a shell pattern under a folder, with numbers in their order. */
void sysfs_list(const char *folder, const char *pattern, text_list *paths);

/* In lines of KEY, blanks and VALUE: the first such value, to be freed; or NULL. */
char *sysfs_field(const char *text, const char *key);

/* A character device's number, as the kernel writes it. */
static inline uint32_t node_number(uint32_t major, uint32_t minor)
{
	return major << 20 | minor;
}

static inline uint32_t node_major(uint32_t number)
{
	return number >> 20;
}

static inline uint32_t node_minor(uint32_t number)
{
	return number & ((1u << 20) - 1);
}

/* That of the file at a path; 0 if it is no character device. It waits for no file server. */
uint32_t node_number_at(int folder_fd, const char *path);
