/* The agent's folder: its lock, and files that appear in it whole. All with the caller's rights. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Start with the path, the host and { .fd = -1 }. */
struct agent_folder {
	const char *path, *host;
	int fd;		 /* holds the lock */
	text_list hosts; /* every name under which an agent has written here */
};

void agent_folder_deinit(struct agent_folder *folder);

/* Makes and locks it, unless that is done and it is still at its path. -EBUSY if it is taken. */
int agent_folder_claim(struct agent_folder *folder, struct error *err);

bool agent_folder_owns_host(const struct agent_folder *folder, const char *host);

/* The name under which it remembers one of our settings. The caller frees it. */
char *agent_folder_setting_name(const struct agent_folder *folder, const char *setting);

bool agent_folder_has_window(const struct agent_folder *folder, int64_t start_ns);

/* A file that is on the disk, but not yet listed. Start with the folder and { .fd = -1 }. */
struct pending_file {
	const struct agent_folder *folder;
	int fd;
	bool has_name; /* a hidden one, where the file system lacks O_TMPFILE */
};

void pending_file_deinit(struct pending_file *file);

/* Makes the file, and waits until the disk has it. Returns 0 or a negative errno. */
int pending_file_write(struct pending_file *file, const void *bytes, size_t size);

/*
 * Names it after its window, and replaces no other file. The caller frees `*name`. Returns 0 or a
 * negative errno.
 */
int pending_file_publish(struct pending_file *file, int64_t start_ns, char **name);
