/* Deletes the agent's own files, oldest first, by their age and their total size. */
#pragma once

#include "agent/folder.h"

struct kept_file {
	char *name;
	uint64_t inode, size;
	int64_t end_ns; /* of its window, by CLOCK_BOOTTIME, so that a clock step ages nothing */
};

/* Start with the first four. */
struct retention {
	const struct agent_folder *folder;
	uint64_t retain_ns, max_size, window_ns;

	VEC(struct kept_file) files;
	uint64_t total_size;
	int64_t next_scan_ns;
	bool is_short_of_room; /* a file was deleted before its time */
};

void retention_deinit(struct retention *retention);

/*
 * Fills in a limit that is 0: with the one that the folder remembers, or else the default, or more
 * if that would delete what is there. Returns whether it took more.
 */
bool retention_settle(struct retention *retention);

/* Has the folder remember the limits. Returns 0 or a negative errno. */
int retention_remember(const struct retention *retention);

/* Deletes what is too old, and what leaves no room for the file `coming_fd`, unless it is -1. */
void retention_apply(struct retention *retention, int coming_fd);

/* For a file that has just been put in the folder. */
void retention_add(struct retention *retention, const char *name);
