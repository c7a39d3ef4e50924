#include "cli/view_windows.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "analysis/comments.h"
#include "base/file.h"
#include "cli/command.h"
#include "profile/merge.h"

#define D2 "[0-9][0-9]"
#define WINDOW_PATTERN "?*-" D2 D2 D2 D2 "T" D2 D2 D2 "Z.pb.gz"
#define WINDOW_SUFFIX "-YYYYMMDDTHHMMSSZ.pb.gz"

struct gatherer {
	struct load_options *options;
	struct subject *subject;
	struct loaded *loaded;
	struct merger merger;
};

static void gatherer_deinit(struct gatherer *gatherer)
{
	merger_deinit(&gatherer->merger);
}

static bool has_mode(const char *path, mode_t type)
{
	struct stat status;

	return strcmp(path, "-") != 0 && stat(path, &status) == 0 &&
	       (status.st_mode & S_IFMT) == type;
}

/* Hidden files, which are still being written, are none. */
static bool is_window_name(const char *name)
{
	return !fnmatch(WINDOW_PATTERN, name, FNM_PERIOD);
}

bool view_are_windows(char *const *paths, size_t count)
{
	size_t named = 0;

	for (size_t i = 0; i < count; i++) {
		if (has_mode(paths[i], S_IFDIR))
			return true;
		named += is_window_name(path_base(paths[i]));
	}
	return named == count && count > 1;
}

static int add_file(struct gatherer *gatherer, char *path, struct error *err)
{
	const char *name = path_base(path);
	AUTO_FREE char *host =
		xstrndup(name, strlen(name) - (is_window_name(name) ? strlen(WINDOW_SUFFIX) : 0));
	SCOPED(loaded_deinit) struct loaded file = { 0 };
	int rc = load_profiles(&path, 1, gatherer->options, &file, err);

	if (rc < 0)
		return rc;
	rc = subject_add_window(gatherer->subject, file.profile, host, err);
	if (!rc && (rc = merger_add(&gatherer->merger, file.profile, err)) < 0)
		gatherer->subject->windows.count--;
	if (rc < 0)
		return error_set(err, rc, "cannot put %s on the timeline: %s", path, err->text);
	gatherer->loaded->idle_samples += file.idle_samples;
	return 0;
}

static int is_window_entry(const struct dirent *entry)
{
	return is_window_name(entry->d_name);
}

static int add_folder(struct gatherer *gatherer, const char *folder, struct error *err)
{
	size_t before = gatherer->subject->windows.count;
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(folder, &entries, is_window_entry, alphasort);

	if (count < 0)
		return error_from_errno(err, "cannot read %s", folder);
	for (int i = 0; i < count; i++) {
		AUTO_FREE struct dirent *entry = entries[i];
		AUTO_FREE char *path = xasprintf(
			"%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", entry->d_name);

		if (!has_mode(path, S_IFREG) || add_file(gatherer, path, err) == 0)
			continue;
		char *note = xasprintf("A window was left out: %s", err->text);

		say("%s", note);
		vec_push(&gatherer->subject->notes, note);
	}
	if (gatherer->subject->windows.count > before)
		return 0;
	return error_set(err, -ENOENT,
			 "%s has no readable file of an agent's, named HOST" WINDOW_SUFFIX
			 ". To merge other profiles, name the files themselves",
			 folder);
}

int view_load_windows(char *const *paths, size_t count, struct load_options *options,
		      struct subject *subject, struct loaded *loaded, struct error *err)
{
	SCOPED(gatherer_deinit) struct gatherer gatherer = { options, subject, .loaded = loaded };

	for (size_t i = 0; i < count; i++) {
		int rc = has_mode(paths[i], S_IFDIR) ? add_folder(&gatherer, paths[i], err)
						     : add_file(&gatherer, paths[i], err);

		if (rc < 0)
			return rc;
	}
	loaded->profile = merger_finish(&gatherer.merger);
	comments_recompute(loaded->profile);
	return 0;
}
