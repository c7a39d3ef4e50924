/*
 * Which file a function belongs to. A profile gives the file of each line, so a function whose
 * body has an #include or #line comes in several pieces, and a header may be spelled in several
 * ways. Those are one function. Others of one name in different files are namesakes.
 */
#pragma once

#include "profile/frames.h"

/* All zeros is an empty one. */
struct function_files {
	const struct profile *profile;
	struct intmap numbers; /* of pieces, by name and file; only for names with several files */
	VEC(struct function_piece) pieces;
};

void function_files_init(struct function_files *files, const struct profile *profile);
void function_files_deinit(struct function_files *files);

/* The file of the function that has lines in `file`: a text of the profile, or `file` itself. */
const char *function_files_find(const struct function_files *files, const char *name,
				const char *file);

/* The end of a path that has this many parts, or all of it. */
const char *path_tail(const char *path, size_t parts);

/* What all spellings of a path have in common, as far as the text tells. The caller frees it. */
char *path_plain(const char *path);
