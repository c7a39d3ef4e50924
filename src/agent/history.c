#include "agent/history.h"

#include <errno.h>
#include <poll.h>

#include "load/load.h"
#include "os/caller.h"
#include "profile/metadata.h"

#define MAX_WAITING 16
#define MAX_MERGED_ITEMS 2000000 /* samples, stacks and locations: some 200 MB */
#define MAX_TIMED_SIZE 8000000	 /* of windows, whose samples then stay under half of that limit */

struct history {
	struct profile_request per_window;
	int client_fd;
	bool needs_times, is_too_large;
};

static int merge_window(void *context, struct merger *merger,
			__attribute__((unused)) const char *path, struct profile **window,
			struct error *err)
{
	struct history *history = context;

	if (poll(&(struct pollfd){ history->client_fd, POLLRDHUP, 0 }, 1, 0) > 0)
		return error_set(err, -ECANCELED, "the connection was closed");
	int rc = profile_request_apply(&history->per_window, window, err)
			 ?: merger_add(merger, *window, err);
	const struct profile *merged = merger->merged;

	history->is_too_large =
		!rc && merged->samples.count + merged->stacks.count + merged->locations.count >
			       MAX_MERGED_ITEMS;
	return history->is_too_large ? -ECANCELED : rc;
}

static int load_history(const char *folder, struct clock_range range, struct history *history,
			struct loaded *loaded, struct error *err)
{
	WITH_CALLER_RIGHTS;
	struct load_options options = { format_find("pprof"), .keeps_idle = true,
					.keeps_times = history->needs_times,
					.max_timed_size = MAX_TIMED_SIZE,
					.when = { .range = range, .is_given = true } };
	struct load_hooks hooks = { history, merge_window, .is_quiet = true };
	SCOPED(sources_deinit) struct sources sources = { 0 };
	int rc = sources_list_folder(folder, &options.when, &sources, err);

	if (rc < 0 && rc != -EISDIR)
		return rc;
	rc = load_sources(&sources, &options, &hooks, loaded, err);
	if (history->is_too_large)
		return error_set(
			err, -E2BIG,
			"that is too much to merge here: %zu windows fitted. Ask for less, or use "
			"`ctprof convert` on the folder",
			loaded->files.count);
	if (rc == 0 || rc == -ECANCELED)
		return rc;
	if (loaded->files.count)
		return -EIO;
	if (loaded->left_out)
		return error_set(err, -EIO, "cannot read %s", loaded->first_left_out.text);
	if (rc == -EAGAIN)
		return -ENOENT;
	return error_set(err, -ENOENT, "no stored window covers that time. %s", sources.span.text);
}

static int merge(const char *folder, const struct profile_request *request, int client_fd,
		 struct profile **out, struct error *err)
{
	struct history history = { *request, .client_fd = client_fd,
				   .needs_times = request->filter.range.has_start ||
						  request->filter.range.has_end };
	SCOPED(loaded_deinit) struct loaded loaded = { 0 };

	/* `start` and `end` count from the start of the merged profile, so they come later. */
	history.per_window.filter.range = (struct time_range){ 0 };
	int rc = load_history(folder, request->range, &history, &loaded, err);

	if (rc < 0)
		return rc;
	*out = TAKE(loaded.profile);
	if (loaded.left_out)
		profile_add_comment(*out, "Unreadable windows left out: %zu, first %s",
				    loaded.left_out, loaded.first_left_out.text);
	return profile_request_apply(
		&(struct profile_request){ .filter.range = request->filter.range }, out, err);
}

int history_merge(struct agent_state *state, const struct profile_request *request, int client_fd,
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

		rc = merge(state->options->folder, request, client_fd, out, err);
	}
	state->history_requests--;
	return rc;
}
