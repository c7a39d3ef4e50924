/* Whole reads and writes, and paths. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/memory.h"

DEFINE_AUTO(fclose, FILE *)
DEFINE_AUTO(closedir, DIR *)

static inline bool file_is_same(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Whether `path` leads to the open file: false once that is removed, moved or replaced. */
bool file_is_at_path(int fd, const char *path);

/* /proc/self/fd/N, for the calls that take only a path. The caller frees it. */
char *fd_path(int fd);

/* Whether a read would return now, without waiting. */
bool fd_is_readable(int fd);

/* The most that is read of a file of /proc or /sys. */
#define FILE_MAX_TEXT ((size_t)1 << 30)

/* Reads to the end and adds a NUL. Returns NULL with errno set; EFBIG past `limit` bytes. */
char *file_read_fd(int fd, size_t limit, size_t *size);

/* The same for all of a file, such as one that was just written. */
char *file_read_from_start(int fd, size_t limit, size_t *size);

/* The same for a path that we trust, such as one in /proc or /sys. */
char *file_read_text(const char *path);

/* The same, with the path as for printf(). */
char *file_read_textf(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The number that such a file starts with, or `fallback`. */
long file_read_number(const char *path, long fallback);

/* Returns false unless it read all `size` bytes. */
bool file_read_at(int fd, void *buffer, size_t size, uint64_t offset);

/* Returns 0 or a negative errno. */
int file_write_all(int fd, const void *bytes, size_t size);

/* An anonymous file with these bytes, or -1. */
int file_from_memory(const void *bytes, size_t size);

/* What follows the last slash. */
const char *path_base(const char *path);

/* What precedes it: "." if there is none. The caller frees it. */
char *path_folder(const char *path);
