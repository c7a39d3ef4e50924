/*
 * Answers that wait to be read, in one nameless file. Hundreds arrive at the same moment, and
 * neither memory nor a descriptor for each can be counted on.
 */
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct answer_file {
	int fd;
	uint64_t size;
};

struct answer_piece {
	uint64_t offset, size;
};

/* Where in the file one answer is. All zeros is an empty one. */
typedef VEC(struct answer_piece) stored_answer;

/* The caller closes `fd`. */
int answer_file_open(struct answer_file *file, const char *folder, struct error *err);

/* For one thread only. Returns 0 or a negative errno. */
int answer_file_append(struct answer_file *file, stored_answer *answer, const void *bytes,
		       size_t size);

/* Any thread may call these, on an answer that no other is using. */

/* Returns a descriptor of a copy in memory, or a negative errno. */
int answer_file_fetch(const struct answer_file *file, const stored_answer *answer,
		      struct error *err);

/* Empties the answer, and gives its room back where the file system can. */
void answer_file_drop(const struct answer_file *file, stored_answer *answer);
