/* Reads the files and folders that a user names, of any format, into one profile. */
#pragma once

#include "cli/load_options.h"
#include "web/subject.h"

/* What is known of one file, and is no longer to be seen in the merged profile. */
struct loaded_file {
	char *name;
	const char *operand; /* the path that the user gave: its own, or its folder's */
	const struct format *format;
	text_list types; /* that it has values of */
	bool has_times;
};

/* All zeros is an empty one. */
struct loaded {
	struct profile *profile;
	VEC(struct loaded_file) files; /* those that are in it */
	text_list notes;      /* on what counts only once, or not at all. They have been said */
	int64_t idle_samples; /* that were dropped */
	bool has_told_losses; /* of its one file, which was perf.data */
	bool has_orphans; /* functions and stacks of what was pruned; filter_apply() drops them */
};

void loaded_deinit(struct loaded *loaded);

/* True for a file that was named itself, and for the first window of a folder. */
static inline bool loaded_starts_operand(const struct loaded *loaded,
					 const struct loaded_file *file)
{
	return file == loaded->files.items || file->operand != file[-1].operand;
}

/*
 * Reads and merges files and agents' folders, drops idle samples and cuts stacks. It says what the
 * readers note, and which windows of a folder it cannot use. Samples that several files have count
 * once. Errors name the file. The paths must outlive `loaded`.
 */
int load_profiles(char *const *paths, size_t count, struct load_options *options,
		  struct loaded *loaded, struct error *err);

/* Whether any file or folder is in both lists. */
bool load_paths_meet(char *const *paths, size_t count, char *const *others, size_t other_count);

/* The same as load_profiles() for the viewer: each file also becomes a window of `subject`, or else
 * a note there. */
int load_windows(char *const *paths, size_t count, struct load_options *options,
		 struct subject *subject, struct loaded *loaded, struct error *err);
