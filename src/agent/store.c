#include "agent/store.h"

#include <inttypes.h>

#include "base/moment.h"
#include "base/thread.h"
#include "os/file_name.h"

#define MAX_HOST_LENGTH 200
#define SLOW_END_S 3

static int write_window(struct store *store, const struct waiting_window *window, struct error *err)
{
	SCOPED(pending_file_deinit) struct pending_file file = { &store->folder, .fd = -1 };
	AUTO_FREE char *name = NULL;
	int rc = pending_file_write(&file, window->bytes, window->size);

	/* Room is made only for a file that is sure to come. */
	if (rc == 0) {
		retention_apply(&store->retention, file.fd);
		rc = pending_file_publish(&file, window->start_ns, &name);
	}
	if (rc < 0)
		return error_set(err, rc, "cannot write in %s: %s", store->folder.path,
				 strerror(-rc));
	retention_add(&store->retention, name);
	if (window->size > store->retention.max_size && !store->has_told_of_size) {
		say_prefixed("%s alone is over --max-disk. Only the newest is kept.", name);
		store->has_told_of_size = store->has_told_of_room = true;
	}
	if (store->retention.is_short_of_room && !store->has_told_of_room) {
		say_prefixed(
			"--max-disk has room for only %zu windows, so the oldest go before --retain is up. Raise it%s.",
			store->retention.files.count,
			store->state->options->timeline
				? ", or make them smaller with --no-timeline"
				: "");
		store->has_told_of_room = true;
	}
	return 0;
}

static void tell_trouble(struct store *store, const struct error *err)
{
	store->state->counts.store_errors++;
	if (strcmp(err->text, store->trouble.text) != 0)
		say_prefixed("%s. Windows wait in memory until that is fixed.", err->text);
	store->trouble = *err;
}

/* Before each deletion too, since the folder may be a new one, or the disk may have been full. */
static void remember_limits(struct store *store)
{
	int rc = retention_remember(&store->retention);

	if (rc < 0 && !store->has_told_of_limits)
		say_prefixed("%s cannot remember --retain and --max-disk: %s.", store->folder.path,
			     strerror(-rc));
	store->has_told_of_limits = rc < 0;
}

static void flush(struct store *store)
{
	struct agent_counts *counts = &store->state->counts;
	struct waiting_window window;
	struct error err;
	int rc = agent_folder_claim(&store->folder, &err);

	if (rc == 0) {
		remember_limits(store);
		retention_apply(&store->retention, -1);
	}
	while (rc == 0 && window_backlog_lend(&store->backlog, &window)) {
		rc = write_window(store, &window, &err);
		window_backlog_return(&store->backlog, window, rc == 0);
		counts->store_files = store->retention.files.count;
		counts->store_bytes = store->retention.total_size;
		if (rc == 0) {
			counts->last_stored_time_ns = moment_now();
			counts->stored_windows++;
		}
	}
	if (rc < 0) {
		tell_trouble(store, &err);
	} else if (*store->trouble.text) {
		say_prefixed("Windows are being stored again.");
		*store->trouble.text = '\0';
	}
}

static void *run(void *context)
{
	struct store *store = context;

	for (bool is_last = false; !is_last;) {
		sem_wait(&store->news);
		is_last = store->is_ending;
		if (store->state->counts.backlog)
			flush(store);
	}
	return NULL;
}

int store_open(struct agent_state *state, struct store **out, struct error *err)
{
	const struct agent_options *options = state->options;
	AUTO_FREE char *host = xstrndup(*state->host ? state->host : "host", MAX_HOST_LENGTH);
	SCOPED(pool_deinit) struct pool taken = { 0 };
	struct store *store = *out = xcalloc(1, sizeof(*store));

	store->state = state;
	store->host = file_name_claim(&taken, host, "");
	store->backlog = (struct window_backlog){ state, .lock = PTHREAD_MUTEX_INITIALIZER };
	store->folder = (struct agent_folder){ options->folder, store->host, .fd = -1 };
	store->retention =
		(struct retention){ &store->folder, options->retain_ns, options->max_disk,
				    .window_ns = options->duration_ns };
	sem_init(&store->news, 0, 0);
	int rc = agent_folder_claim(&store->folder, err);

	if (rc < 0)
		return rc;
	if (retention_settle(&store->retention))
		say_prefixed(
			"%s holds more than the default limits allow, and remembers no others. "
			"They are raised, to keep it. --retain and --max-disk set them.",
			options->folder);
	remember_limits(store);
	rc = thread_start(&store->thread, run, store, err);
	store->has_thread = rc == 0;
	return rc;
}

void store_add(struct store *store, struct profile *window, uint64_t samples)
{
	window_backlog_add(&store->backlog, window, samples);
	sem_post(&store->news);
}

static void end_thread(struct store *store)
{
	struct timespec deadline = { .tv_sec = time(NULL) + SLOW_END_S };

	if (!store->has_thread)
		return;
	store->has_thread = false;
	store->is_ending = true;
	sem_post(&store->news);
	if (pthread_timedjoin_np(store->thread, NULL, &deadline) == 0)
		return;
	int64_t count = (int64_t)store->state->counts.backlog;

	say_prefixed("Waiting for %s to take %" PRId64 " window%s.", store->folder.path, count,
		     text_plural(count));
	pthread_join(store->thread, NULL);
}

size_t store_finish(struct store *store)
{
	end_thread(store);
	return window_backlog_give_up(&store->backlog);
}

void store_free(struct store *store)
{
	if (!store)
		return;
	end_thread(store);
	sem_destroy(&store->news);
	window_backlog_deinit(&store->backlog);
	retention_deinit(&store->retention);
	agent_folder_deinit(&store->folder);
	free(store->host);
	free(store);
}
