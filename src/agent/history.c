#include "agent/history.h"

#include <errno.h>
#include <poll.h>

#include "analysis/clock_range.h"
#include "analysis/comments.h"
#include "base/file.h"
#include "format/format.h"
#include "format/window_files.h"
#include "os/caller.h"
#include "profile/merge.h"

#define MAX_WAITING 16
#define MAX_MERGED_ITEMS 2000000 /* samples, stacks and locations: some 200 MB */

struct gathering {
	const struct agent_question *question;
	struct merger merger;
	size_t windows, unreadable;
	struct error first_damage;
};

static void gathering_deinit(struct gathering *gathering)
{
	merger_deinit(&gathering->merger);
}

static int read_window(const char *path, struct import *import, struct error *err)
{
	WITH_CALLER_RIGHTS;

	return input_open(path, &import->input, err)
		       ?: format_read(format_find("pprof"), import, err);
}

static int add_window(struct gathering *gathering, const char *path, struct error *err)
{
	SCOPED(import_deinit) struct import import = { .profile = profile_new() };
	struct agent_question per_window = *gathering->question;
	int rc = read_window(path, &import, err);

	/* It has expired since it was listed, or is outside the range. */
	if (rc == -ENOENT || (rc == 0 && !clock_range_select(per_window.range, &import.profile)))
		return 0;
	/* `start` and `end` count from the start of the merged profile, so they come later. */
	per_window.filter.range = (struct time_range){ 0 };
	rc = rc ?: agent_question_apply(&per_window, &import.profile, err);
	rc = rc ?: merger_add(&gathering->merger, import.profile, err);
	if (rc != 0) {
		if (!gathering->unreadable++)
			error_format(&gathering->first_damage, "%s: %s", path_base(path),
				     err->text);
		return 0;
	}
	const struct profile *merged = gathering->merger.merged;

	gathering->windows++;
	if (merged->samples.count + merged->stacks.count + merged->locations.count <=
	    MAX_MERGED_ITEMS)
		return 0;
	return error_set(err, -E2BIG,
			 "that is too much to merge here: %zu windows fitted. Ask for less, or use "
			 "`ctprof convert` on the folder",
			 gathering->windows - 1);
}

static bool has_left(int client_fd)
{
	return poll(&(struct pollfd){ client_fd, POLLRDHUP, 0 }, 1, 0) > 0;
}

static int list_windows(const char *folder, window_files *files, struct error *err)
{
	WITH_CALLER_RIGHTS;

	return window_files_list(folder, files, err);
}

static int merge(const char *folder, const struct agent_question *question, int client_fd,
		 struct profile **out, struct error *err)
{
	SCOPED(gathering_deinit) struct gathering gathering = { .question = question };
	SCOPED(window_files_deinit) window_files files = { 0 };
	int rc = list_windows(folder, &files, err);
	struct error span = { "" };

	window_files_describe(&files, &span);
	window_files_narrow(&files, question->range);
	for (size_t i = 0; rc == 0 && i < files.count; i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", folder, files.items[i].name);

		rc = has_left(client_fd) ? error_set(err, -ECANCELED, "the connection was closed")
					 : add_window(&gathering, path, err);
	}
	if (rc < 0)
		return rc;
	if (!gathering.windows && gathering.unreadable)
		return error_set(err, -EIO, "cannot read %s", gathering.first_damage.text);
	if (!gathering.windows)
		return error_set(err, -ENOENT, "no stored window covers that time. %s", span.text);
	if (merger_check_majority(&gathering.merger, err) < 0)
		return -EIO;
	*out = merger_finish(&gathering.merger);
	comments_recompute(*out);
	if (gathering.unreadable)
		profile_add_comment(*out, "Unreadable windows left out: %zu, first %s",
				    gathering.unreadable, gathering.first_damage.text);
	return agent_question_apply(
		&(struct agent_question){ .filter.range = question->filter.range }, out, err);
}

int history_merge(struct agent_state *state, const struct agent_question *question, int client_fd,
		  struct profile **out, struct error *err)
{
	int rc;

	if (!state->options->folder)
		return error_set(err, -ENOENT, "this agent stores no windows: it has no --dir");
	if (++state->history_requests > MAX_WAITING) {
		rc = error_set(err, -EBUSY, "%d requests for history wait already", MAX_WAITING);
	} else {
		/* One at a time, which bounds the memory. */
		WITH_LOCK(&state->history_lock);

		rc = merge(state->options->folder, question, client_fd, out, err);
	}
	state->history_requests--;
	return rc;
}
