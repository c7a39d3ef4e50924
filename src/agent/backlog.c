#include "agent/backlog.h"

#include <inttypes.h>

#include "format/pprof.h"
#include "profile/metadata.h"

#define MAX_SIZE (32 << 20)
#define MAX_WINDOWS 4096

void window_backlog_deinit(struct window_backlog *backlog)
{
	vec_for_each(window, &backlog->windows)
		free(window->file.bytes);
	vec_free(&backlog->windows);
}

static void publish_count(const struct window_backlog *backlog)
{
	WITH_LOCK(&backlog->state->counts_lock);

	backlog->state->counts.backlog = backlog->windows.count + backlog->has_one_out;
}

static struct waiting_window take_oldest(struct window_backlog *backlog)
{
	struct waiting_window *all = backlog->windows.items, oldest = *all;

	backlog->size -= oldest.file.size;
	memmove(all, all + 1, --backlog->windows.count * sizeof(*all));
	return oldest;
}

static void lose(struct window_backlog *backlog, struct waiting_window window)
{
	agent_count_lost_window(backlog->state, WINDOW_NOT_STORED, window.samples);
	backlog->told_of_lost -= window.tells_of_lost;
	free(window.file.bytes);
}

static uint64_t claim_untold_losses(struct window_backlog *backlog)
{
	WITH_LOCK(&backlog->lock);
	struct agent_counts counts = agent_counts(backlog->state);
	uint64_t before = backlog->told_of_lost;

	backlog->told_of_lost = agent_total_of(counts.samples_of_lost);
	return backlog->told_of_lost - before;
}

void window_backlog_add(struct window_backlog *backlog, struct profile *window, uint64_t samples)
{
	struct waiting_window waiting = { .start_ns = window->time_ns,
					  .samples = samples,
					  .tells_of_lost = claim_untold_losses(backlog) };
	struct error err;

	if (waiting.tells_of_lost)
		profile_add_fact(window, FACT_LOST, "earlier windows not stored",
				 .count = (int64_t)waiting.tells_of_lost);
	int rc = pprof_encode(window, &waiting.file.bytes, &waiting.file.size, &err);
	WITH_LOCK(&backlog->lock);

	if (rc < 0) {
		say_prefixed("A window of %" PRIu64 " samples is lost: %s", samples, err.text);
		lose(backlog, waiting);
		return;
	}
	vec_push(&backlog->windows, waiting);
	backlog->size += waiting.file.size;
	while (backlog->windows.count > 1 &&
	       (backlog->size > MAX_SIZE || backlog->windows.count > MAX_WINDOWS)) {
		if (!backlog->is_losing)
			say_prefixed(
				"Too many windows wait for the disk. The oldest are being lost.");
		backlog->is_losing = true;
		lose(backlog, take_oldest(backlog));
	}
	publish_count(backlog);
}

bool window_backlog_lend(struct window_backlog *backlog, struct waiting_window *window)
{
	WITH_LOCK(&backlog->lock);

	backlog->has_one_out = backlog->windows.count;
	if (backlog->has_one_out)
		*window = take_oldest(backlog);
	return backlog->has_one_out;
}

void window_backlog_return(struct window_backlog *backlog, struct waiting_window window,
			   bool is_stored)
{
	WITH_LOCK(&backlog->lock);

	if (is_stored) {
		free(window.file.bytes);
		backlog->is_losing = false;
	} else {
		vec_push(&backlog->windows, window);
		struct waiting_window *all = backlog->windows.items;

		memmove(all + 1, all, (backlog->windows.count - 1) * sizeof(*all));
		*all = window;
		backlog->size += window.file.size;
	}
	backlog->has_one_out = false;
	publish_count(backlog);
}

size_t window_backlog_give_up(struct window_backlog *backlog)
{
	WITH_LOCK(&backlog->lock);
	size_t count = backlog->windows.count;

	while (backlog->windows.count)
		lose(backlog, take_oldest(backlog));
	return count;
}
