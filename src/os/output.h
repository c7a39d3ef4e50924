/*
 * A file that appears whole or not at all, made with the caller's rights. It is never more open
 * than the command's inputs, or than the file that it replaces.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/memory.h"

struct output;

/*
 * These three hold for every output of the process that is not yet committed, and for the folders
 * made later. They are not for threads. A path that leads nowhere is ignored, and "-" is stdin.
 */

/* Only the caller may read the outputs. */
void output_keep_private(void);

/* Only those who can reach and read this file may read the outputs. */
void output_inherit(const char *path);

/* No output may replace this file, by whatever name. */
void output_spare(const char *path);

/* Fails if the output at `path` would replace a spared file. */
int output_check_spared(const char *path, struct error *err);

/*
 * Fails now if the file could not be put in place later. "-" is standard output; it, FIFOs and
 * character devices are written directly.
 */
int output_open(const char *path, struct output **out, struct error *err);

/* Has the commit keep the file that it replaces, as NAME.old. Fails now if it could not. */
int output_keep_earlier(struct output *output, struct error *err);

/* Whether they have one folder and name, so that one would replace the other. */
bool output_is_same(const struct output *a, const struct output *b);

int output_fd(const struct output *output);

/* Takes from the file the permissions that `most` lacks. */
void output_restrict(struct output *output, mode_t most);

int output_commit(struct output *output, struct error *err);

/* Writes, and then commits. */
int output_commit_bytes(struct output *output, const void *bytes, size_t size, struct error *err);

/* Without a commit, this leaves no trace, and an earlier file untouched. */
void output_free(struct output *output);
DEFINE_AUTO(output_free, struct output *)

/* Makes a folder and those above it, unless they are there: see folder_make(). */
int output_make_folder(const char *path, struct error *err);

/*
 * For a command that prints its result: if the shell has made an empty file for stdout, this makes
 * it no more open than the inputs.
 */
void output_narrow_stdout(void);

bool output_is_stdout(const char *path);

/* What to call a path in a message. */
static inline const char *output_name(const char *path)
{
	return strcmp(path, "-") != 0 ? path : "stdout";
}
