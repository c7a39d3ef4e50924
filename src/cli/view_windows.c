#include "cli/view_windows.h"

#include <errno.h>

#include "analysis/comments.h"
#include "base/file.h"
#include "cli/command.h"
#include "format/window_files.h"
#include "profile/merge.h"

struct gatherer {
	struct load_options *options;
	struct subject *subject;
	struct loaded *loaded;
	struct sources sources;
	struct merger merger;
};

static void gatherer_deinit(struct gatherer *gatherer)
{
	sources_deinit(&gatherer->sources);
	merger_deinit(&gatherer->merger);
}

bool view_are_windows(char *const *paths, size_t count)
{
	size_t named = 0;

	for (size_t i = 0; i < count; i++) {
		SCOPED(window_file_deinit) struct window_file window = { 0 };

		if (path_is_folder(paths[i]))
			return true;
		named += window_file_parse(path_base(paths[i]), &window);
	}
	return named == count && count > 1;
}

static int add_file(struct gatherer *gatherer, char *path, struct error *err)
{
	SCOPED(window_file_deinit) struct window_file window = { 0 };
	SCOPED(loaded_deinit) struct loaded file = { 0 };
	const char *name = path_base(path);
	int rc = load_profiles(&path, 1, gatherer->options, &file, err);

	if (rc < 0)
		return rc == -ERANGE && gatherer->options->when.is_given ? 0 : rc;
	rc = subject_add_window(gatherer->subject, file.profile,
				window_file_parse(name, &window) ? window.host : name, err);
	if (!rc && (rc = merger_add(&gatherer->merger, file.profile, err)) < 0)
		gatherer->subject->windows.count--;
	if (rc < 0)
		return error_set(err, rc, "cannot put %s on the timeline: %s", path, err->text);
	gatherer->loaded->idle_samples += file.idle_samples;
	return 0;
}

int view_load_windows(char *const *paths, size_t count, struct load_options *options,
		      struct subject *subject, struct loaded *loaded, struct error *err)
{
	SCOPED(gatherer_deinit) struct gatherer gatherer = { options, subject, .loaded = loaded };
	int rc = sources_list(paths, count, &options->when, &gatherer.sources, err);

	if (rc < 0)
		return rc;
	vec_for_each(source, &gatherer.sources.list) {
		rc = add_file(&gatherer, source->path, err);
		if (rc == 0)
			continue;
		if (!source->is_from_folder)
			return rc;
		char *note = xasprintf("A window was left out: %s", err->text);

		say("%s", note);
		vec_push(&subject->notes, note);
	}
	if (!subject->windows.count)
		return sources_explain_none(&gatherer.sources, &options->when, err);
	loaded->profile = merger_finish(&gatherer.merger);
	comments_recompute(loaded->profile);
	return 0;
}
