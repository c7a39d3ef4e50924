#include "cli/sources.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "format/window_files.h"

static int reread(struct when *when, struct error *err)
{
	when->is_given = true;
	return period_parse(when->since, when->until, moment_now(), &when->period, err);
}

int when_set_since(struct when *when, const char *option, const char *text, struct error *err)
{
	when->since = (struct period_end){ option, text };
	return reread(when, err);
}

int when_set_until(struct when *when, const char *option, const char *text, struct error *err)
{
	when->until = (struct period_end){ option, text };
	return reread(when, err);
}

void sources_deinit(struct sources *sources)
{
	vec_for_each(source, &sources->list)
		free(source->path);
	vec_free(&sources->list);
}

bool path_is_folder(const char *path)
{
	struct stat status;

	return strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static int refuse_folder(const char *path, struct error *err)
{
	AUTO_FREE char *perf_header = xasprintf("%s/data", path);
	AUTO_FREE char *word = text_for_shell(path);

	if (access(perf_header, F_OK) == 0)
		return error_set(err, -EISDIR,
				 "%s is a directory. If `perf record --threads` made it, use "
				 "`perf script -i %s | ctprof ... -`",
				 path, word);
	return error_set(err, -EISDIR,
			 "%s is a directory with no file of an agent's, named " WINDOW_NAME_FORM
			 ". To merge other profiles, name the files themselves",
			 path);
}

static int list_folder(const char *folder, const struct when *when, struct sources *sources,
		       struct error *err)
{
	SCOPED(window_files_deinit) window_files files = { 0 };
	const char *slash = text_ends_with(folder, "/") ? "" : "/";
	int rc = window_files_list(folder, &files, err);

	if (rc < 0 || !files.count)
		return rc ?: refuse_folder(folder, err);
	sources->has_folder = true;
	window_files_describe(&files, &sources->span);
	if (when->is_given)
		window_files_narrow(&files, when->period);
	vec_for_each(file, &files)
		vec_push(&sources->list,
			 (struct source){ xasprintf("%s%s%s", folder, slash, file->name), true });
	return 0;
}

int sources_list(char *const *paths, size_t count, const struct when *when, struct sources *sources,
		 struct error *err)
{
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < count; i++) {
		if (path_is_folder(paths[i]))
			rc = list_folder(paths[i], when, sources, err);
		else
			vec_push(&sources->list, (struct source){ xstrdup(paths[i]), false });
	}
	return rc;
}

int sources_explain_none(const struct sources *sources, const struct when *when, struct error *err)
{
	if (!when->is_given)
		return error_set(err, -EIO, "no window could be read");
	AUTO_FREE char *since = when->since.text ? moment_format(when->period.since_ns) : NULL;
	AUTO_FREE char *until = when->until.text ? moment_format(when->period.until_ns) : NULL;

	return error_set(err, -ERANGE, "no %s is of the time%s%s%s%s%s%s",
			 sources->has_folder ? "window" : "profile", since ? " since " : "",
			 since ?: "", until ? " until " : "", until ?: "",
			 sources->has_folder ? ". " : "", sources->span.text);
}
