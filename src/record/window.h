/*
 * Cuts profiles out of a session that has no counters of its own. Windows may overlap, and differ
 * in their rates. Those of one rate share its samples.
 */
#pragma once

#include "record/session.h"
#include "symbol/symbolizer.h"

struct window_options {
	uint32_t hz;
	uint64_t duration_ns;
	bool timeline;
};

/* What is left of a window. It refers to nothing of the session's, so any thread may have it. */
struct closed_window {
	struct profile *profile;
	struct recording_stats stats;
	bool kernel_symbols_hidden;
	symbol_jobs jobs; /* that are yet to name its frames */
};

void closed_window_free(struct closed_window *window);
DEFINE_AUTO(closed_window_free, struct closed_window *)

struct window;

/* It begins now, in a session that is started. Fails with -EBUSY if there are too many different
 * rates. */
int window_open(struct session *session, const struct window_options *options, struct window **out,
		struct error *err);

struct profile_builder *window_builder(const struct window *window);

/* By clock_now_ns(). */
uint64_t window_end_ns(const struct window *window);

/* A measure of its memory: the samples, stacks and locations that it holds. */
size_t window_item_count(const struct window *window);

/* So far. */
struct recording_stats window_stats(const struct window *window);

/* `polled_ns` is how far the session has been polled. Before the window's end, it cuts it short. */
struct closed_window *window_close(struct window *window, uint64_t polled_ns);

/*
 * Once the session has been polled up to its end and no further: closes it, and goes on with the
 * next from that very moment. After a long standstill, that one covers all the time missed.
 */
struct closed_window *window_roll(struct window *window);

struct rates {
	uint32_t count;
	uint64_t total_hz;
};

/* The rates that would be sampled at with one more window, apart from one rate. */
struct rates windows_rates(const struct session *session, uint32_t further_hz,
			   uint32_t uncounted_hz);
