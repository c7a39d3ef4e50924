/*
 * Answers that wait to be read, in one nameless file. Hundreds arrive at the same moment, and
 * neither memory nor a descriptor for each can be counted on.
 */
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct backlog {
	int fd;
	uint64_t size;
};

struct backlog_piece {
	uint64_t offset, size;
};

/* All zeros is an empty one. */
typedef VEC(struct backlog_piece) backlog_entry;

int backlog_open(struct backlog *backlog, const char *folder, struct error *err);

/* For one thread only. Returns 0 or a negative errno. */
int backlog_append(struct backlog *backlog, backlog_entry *entry, const void *bytes, size_t size);

/* Any thread may call these, on an entry that no other is using. */

/* Returns a descriptor of a copy in memory, or a negative errno. */
int backlog_fetch(const struct backlog *backlog, const backlog_entry *entry, struct error *err);

/* Empties the entry, and gives its room back where the file system can. */
void backlog_drop(const struct backlog *backlog, backlog_entry *entry);
