#include "agent/store.h"

#include <inttypes.h>

#include "base/file_name.h"
#include "base/moment.h"

#define MAX_BACKLOG_SIZE (32 << 20)
#define MAX_BACKLOG_WINDOWS 4096
#define MAX_HOST_LENGTH 200

struct waiting_window {
	struct encoded file;
	int64_t start_ns;
	uint64_t samples;
};

struct store {
	struct agent_state *state;
	char *host; /* as it is in file names */
	struct agent_folder folder;
	struct retention retention;

	VEC(struct waiting_window) backlog;
	size_t backlog_size;
	struct error trouble; /* the last that was told; or "" */
	bool has_told_of_loss, has_told_of_size;
};

static void publish_counts(struct store *store)
{
	WITH_LOCK(&store->state->counts_lock);
	struct agent_counts *counts = &store->state->counts;

	counts->store_files = store->retention.files.count;
	counts->store_bytes = store->retention.total_size;
	counts->backlog = store->backlog.count;
}

int store_open(struct agent_state *state, struct store **out, struct error *err)
{
	const struct agent_options *options = state->options;
	AUTO_FREE char *host = xstrndup(*state->host ? state->host : "host", MAX_HOST_LENGTH);
	SCOPED(pool_deinit) struct pool taken = { 0 };
	struct store *store = *out = xcalloc(1, sizeof(*store));

	store->state = state;
	store->host = file_name_claim(&taken, host, "");
	store->folder = (struct agent_folder){ options->folder, store->host, .fd = -1 };
	store->retention =
		(struct retention){ &store->folder, options->retain_ns, options->max_disk,
				    .window_ns = options->duration_ns };
	return folder_claim(&store->folder, err);
}

void store_free(struct store *store)
{
	if (!store)
		return;
	vec_for_each(window, &store->backlog)
		free(window->file.bytes);
	vec_free(&store->backlog);
	retention_deinit(&store->retention);
	folder_deinit(&store->folder);
	free(store->host);
	free(store);
}

bool store_has_window(const struct store *store, int64_t start_ns)
{
	return folder_has_window(&store->folder, start_ns);
}

static int write_window(struct store *store, const struct waiting_window *window, struct error *err)
{
	SCOPED(pending_file_deinit) struct pending_file file = { &store->folder, .fd = -1 };
	AUTO_FREE char *name = NULL;
	int rc = pending_file_write(&file, window->file.bytes, window->file.size);

	/* Room is made only for a file that is sure to come. */
	if (rc == 0) {
		retention_apply(&store->retention, retention_size_of(file.fd));
		rc = pending_file_publish(&file, window->start_ns, &name);
	}
	if (rc < 0)
		return error_set(err, rc, "cannot write in %s: %s", store->folder.path,
				 strerror(-rc));
	retention_add(&store->retention, name);
	if (window->file.size > store->retention.max_size && !store->has_told_of_size) {
		agent_log(store->state, "%s alone is over --max-disk. Only the newest is kept.",
			  name);
		store->has_told_of_size = true;
	}
	return 0;
}

static void count_attempt(struct store *store, bool has_failed)
{
	WITH_LOCK(&store->state->counts_lock);
	struct agent_counts *counts = &store->state->counts;

	counts->store_errors += has_failed;
	counts->stored_windows += !has_failed;
	if (!has_failed)
		counts->last_stored_time_ns = moment_now();
}

static void remove_oldest(struct store *store)
{
	struct waiting_window *oldest = store->backlog.items;

	store->backlog_size -= oldest->file.size;
	free(oldest->file.bytes);
	memmove(oldest, oldest + 1, --store->backlog.count * sizeof(*oldest));
}

static void tell_trouble(struct store *store, const struct error *err)
{
	count_attempt(store, true);
	if (strcmp(err->text, store->trouble.text) != 0)
		agent_log(store->state, "%s. Windows wait in memory until that is mended.",
			  err->text);
	store->trouble = *err;
}

static void flush(struct store *store)
{
	struct error err;
	int rc = folder_claim(&store->folder, &err);

	if (rc == 0)
		retention_apply(&store->retention, 0);
	while (rc == 0 && store->backlog.count) {
		rc = write_window(store, store->backlog.items, &err);
		if (rc < 0)
			break;
		count_attempt(store, false);
		remove_oldest(store);
	}
	if (rc < 0) {
		tell_trouble(store, &err);
	} else if (*store->trouble.text) {
		agent_log(store->state, "Windows are being stored again.");
		*store->trouble.text = '\0';
		store->has_told_of_loss = false;
	}
}

static void give_up_oldest(struct store *store)
{
	agent_count_lost_window(store->state, WINDOW_NOT_STORED, store->backlog.items->samples);
	remove_oldest(store);
}

void store_add(struct store *store, const struct profile *window, uint64_t samples)
{
	struct waiting_window waiting = { .start_ns = window->time_ns, .samples = samples };
	struct error err;

	if (finish_encode(window, &waiting.file, &err) < 0) {
		agent_log(store->state, "A window of %" PRIu64 " samples is lost: %s", samples,
			  err.text);
		agent_count_lost_window(store->state, WINDOW_NOT_STORED, samples);
		return;
	}
	vec_push(&store->backlog, waiting);
	store->backlog_size += waiting.file.size;
	flush(store);
	while (store->backlog_size > MAX_BACKLOG_SIZE ||
	       store->backlog.count > MAX_BACKLOG_WINDOWS) {
		if (!store->has_told_of_loss)
			agent_log(store->state,
				  "Too many windows wait. The oldest are being lost.");
		store->has_told_of_loss = true;
		give_up_oldest(store);
	}
	publish_counts(store);
}

size_t store_finish(struct store *store)
{
	if (store->backlog.count)
		flush(store);
	size_t count = store->backlog.count;

	while (store->backlog.count)
		give_up_oldest(store);
	return count;
}
