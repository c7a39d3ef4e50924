/*
 * Libraries that are stored in a zip without compression, so that they can be mapped from there.
 * As on Android, such a member has the path ZIP!/NAME. Any bytes are safe.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define ZIP_SEPARATOR "!/"

/* A member is copied to memory, since those who read objects need a file. */
#define MAX_ZIP_MEMBER_SIZE (UINT64_C(512) << 20)

struct zip_member {
	uint64_t offset, size; /* of its contents in the zip */
	char *name;
};

void zip_member_deinit(struct zip_member *member);

/* Finds the library that holds a byte of the zip. Fails for any other file, too. */
bool zip_library_at(int zip_fd, uint64_t offset, struct zip_member *member);

/* A copy for the caller to close, or -1. */
int zip_copy_member(int zip_fd, const struct zip_member *member);

/* The same for the library at ZIP!/NAME under a root folder, or under ours if that is AT_FDCWD. */
int zip_open_path(int root_fd, const char *path);
