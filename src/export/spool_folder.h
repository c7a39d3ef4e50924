/* The spool's files, which go by rising numbers. No other file of the folder is touched. */
#pragma once

#include "export/spool_file.h"

struct spool_folder {
	char *path;
	int fd; /* holds the lock */
};

/* The numbers that are in use, in order. It also clears what a killed writer has left. */
void spool_folder_list(const struct spool_folder *folder, vec_u64 *numbers);

/* For reading and marking. A negative errno unless it is a regular file of our user or root. */
int spool_folder_open_file(const struct spool_folder *folder, uint64_t number);

/* The file appears whole or not at all. */
int spool_folder_write(const struct spool_folder *folder, uint64_t number, uint64_t time_ns,
		       spool_parts *parts, struct error *err);

void spool_folder_remove(const struct spool_folder *folder, uint64_t number);

/* The caller frees it. */
char *spool_folder_path_of(const struct spool_folder *folder, uint64_t number);
