#include "load/sources.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/parse.h"
#include "base/text.h"
#include "format/window_files.h"
#include "os/log.h"

/* How long an agent may take to name a window's frames. */
#define WRITING_NS ((int64_t)(30 * NS_PER_S))
#define LONGEST_INTERVAL_NS ((int64_t)(600 * NS_PER_S))

/* Elsewhere 30 means 30 s. Here it would be a moment of 1970, and select everything or nothing. */
static bool is_short_number(const char *text)
{
	return !parse_has_unit(text) && strtod(text, NULL) > 0 && strtod(text, NULL) < 1e6;
}

static int reread(struct when *when, struct clock_range_end end, struct error *err)
{
	if (is_short_number(end.text))
		return error_set(err, -EINVAL, "%s %s needs a unit, such as %ss or %sm (ago)",
				 end.name, end.text, end.text, end.text);
	when->is_given = true;
	return clock_range_parse(when->since, when->until, moment_now(), &when->range, err);
}

int when_set_since(struct when *when, const char *option, const char *text, struct error *err)
{
	when->since = (struct clock_range_end){ option, text };
	return reread(when, when->since, err);
}

int when_set_until(struct when *when, const char *option, const char *text, struct error *err)
{
	when->until = (struct clock_range_end){ option, text };
	return reread(when, when->until, err);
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
	return error_set(
		err, -EISDIR,
		"%s is a directory with no file of an agent's, named " WINDOW_NAME_FORM
		". An agent stores its first window after one --interval, and that may be still open"
		". To merge other profiles, name the files themselves",
		path);
}

static void note_newest(const window_files *files, struct sources *sources)
{
	const struct window_file *last = &files->items[files->count - 1], *before = last;

	if (last->start_ns < sources->last_start_ns)
		return;
	while (before > files->items && (before == last || strcmp(before->host, last->host) != 0))
		before--;
	sources->last_start_ns = last->start_ns;
	sources->interval_ns =
		strcmp(before->host, last->host) ? 0 : last->start_ns - before->start_ns;
}

int sources_list_folder(const char *folder, const struct when *when, struct sources *sources,
			struct error *err)
{
	SCOPED(window_files_deinit) window_files files = { 0 };
	const char *slash = text_ends_with(folder, "/") ? "" : "/";
	int rc = window_files_list(folder, &files, err);

	window_files_describe(&files, &sources->span);
	if (rc < 0 || !files.count)
		return rc ?: refuse_folder(folder, err);
	sources->has_folder = true;
	note_newest(&files, sources);
	if (when->is_given)
		window_files_narrow(&files, when->range);
	vec_for_each(file, &files)
		vec_push(&sources->list,
			 (struct source){ xasprintf("%s%s%s", folder, slash, file->name), folder,
					  true });
	return 0;
}

int sources_list(char *const *paths, size_t count, const struct when *when, struct sources *sources,
		 struct error *err)
{
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < count; i++) {
		if (path_is_folder(paths[i]))
			rc = sources_list_folder(paths[i], when, sources, err);
		else
			vec_push(&sources->list,
				 (struct source){ xstrdup(paths[i]), paths[i], false });
	}
	return rc;
}

static int earliest_first(const void *left, const void *right)
{
	return ORDER(((const struct clock_range *)left)->since_ns,
		     ((const struct clock_range *)right)->since_ns);
}

static double seconds_between(int64_t from_ns, int64_t to_ns)
{
	return ((double)to_ns - (double)from_ns) / 1e9;
}

void sources_say_coverage(struct clock_range *windows, size_t count)
{
	double missing = 0, longest = 0;

	qsort(windows, count, sizeof(*windows), earliest_first);
	int64_t end_ns = windows->until_ns, longest_from_ns = 0;

	for (const struct clock_range *window = windows + 1; window < windows + count; window++) {
		double gap = seconds_between(end_ns, window->since_ns);

		missing += gap > 0 ? gap : 0;
		if (gap > longest) {
			longest = gap;
			longest_from_ns = end_ns;
		}
		end_ns = window->until_ns > end_ns ? window->until_ns : end_ns;
	}
	AUTO_FREE char *from = moment_format(windows->since_ns), *to = moment_format(end_ns);
	AUTO_FREE char *gap_from = moment_format(longest_from_ns);

	say("Read %zu window%s, from %s to %s.", count, text_plural((int64_t)count), from, to);
	if (missing >= 1)
		say("No window covers %.0f s of that. The longest gap is %.1f s, from %s.", missing,
		    longest, gap_from);
}

uint64_t sources_size_in_folders(const struct sources *sources)
{
	struct stat status;
	uint64_t size = 0;

	vec_for_each(source, &sources->list)
		size += source->is_from_folder && stat(source->path, &status) == 0 ? status.st_size
										   : 0;
	return size;
}

/* Nothing in a folder tells that its agent runs, but for the next window not being overdue. */
char *sources_tell_open_window(const struct sources *sources, const struct when *when,
			       int64_t last_end_ns)
{
	int64_t now_ns = moment_now(), length_ns = last_end_ns - sources->last_start_ns;

	if (!when->is_given || length_ns <= 0 || last_end_ns > now_ns ||
	    when->range.until_ns <= last_end_ns || when->range.since_ns > now_ns)
		return NULL;
	/* A longer time between two windows may have been a pause of the agent's. */
	int64_t interval_ns =
		MIN(MAX(sources->interval_ns, length_ns), MAX(length_ns, LONGEST_INTERVAL_NS));

	if (now_ns - last_end_ns - WRITING_NS > interval_ns)
		return NULL;
	AUTO_FREE char *from = moment_format(last_end_ns);

	return xasprintf(
		"The time since %s is in a window that is still open. If the agent is running, ask again in %.0f s",
		from, MAX(1, seconds_between(now_ns, last_end_ns + interval_ns) + 1));
}

int sources_explain_none(const struct sources *sources, const struct when *when, struct error *err)
{
	if (!when->is_given)
		return error_set(err, -EIO, "no window could be read");
	AUTO_FREE char *since = when->since.text ? moment_format(when->range.since_ns) : NULL;
	AUTO_FREE char *until = when->until.text ? moment_format(when->range.until_ns) : NULL;

	return error_set(err, -ERANGE, "no %s is of the time%s%s%s%s%s%s",
			 sources->has_folder ? "window" : "profile", since ? " since " : "",
			 since ?: "", until ? " until " : "", until ?: "",
			 sources->has_folder ? ". " : "", sources->span.text);
}
