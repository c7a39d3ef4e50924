/* Finds the very file that a process has mapped, even if it is deleted or the process has ended. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A mapped file, as the kernel described it. */
struct file_id {
	uint32_t major, minor;
	uint64_t inode, generation; /* the generation is 0 if unknown */
};

struct object_request {
	const char *path; /* in the target's root, perhaps with " (deleted)" */
	struct file_id id;
	uint64_t start, end;	       /* of the mapping */
	uint64_t mapped_epoch_ns;      /* a file written after this is another file */
	uint32_t pid, tid, parent_pid; /* any may have ended */

	/* For a file that may be a zip. Where the library starts in it is written to the second. */
	uint64_t file_offset, *member_offset;
};

/* Whether an open file is the one that the kernel described so. */
bool file_has_id(int fd, const struct file_id *id);

/*
 * Returns a descriptor, or a negative errno. `root_fd` is the target's root or -1, and becomes the
 * one in which the file was found. `other_roots` are tried last, and stay the caller's.
 */
int mapped_file_open(const struct object_request *request, int *root_fd, const int *other_roots,
		     size_t other_count);

/* Its path, without " (deleted)" unless that is part of its name. The caller frees it. */
char *mapped_file_path(const struct object_request *request, int root_fd);

/* Cuts " (deleted)" off in any case. The caller frees it. */
char *path_undeleted(const char *path);
