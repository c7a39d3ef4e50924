/* Sends windows to Grafana Pyroscope, through a spool that outlasts an outage. */
#pragma once

#include "base/clock.h"
#include "export/pyroscope/series.h"
#include "export/report.h"

#define PUSH_MAX_WINDOW_NS (1800 * NS_PER_S)

/* Only `url` is needed. None of it has to outlive pusher_start(), except `context`. */
struct push_options {
	const char *url; /* the server's, or that of its push method */
	const char *tenant;
	const char *auth_file; /* USER:PASSWORD, or a bearer token */
	const char *ca_file;
	bool is_insecure; /* credentials may go in clear off loopback */

	const char *spool;  /* a folder; NULL for memory */
	uint64_t max_spool; /* 0 for what the spool remembers, or the default */

	uint64_t window_ns; /* how long the windows will be */
	const struct push_label *labels;
	size_t label_count;

	push_listener *listener; /* it is called on any thread */
	void *context;
};

/* Whether the options make sense. It touches no file. -EINVAL means wrong usage. */
int push_options_check(const struct push_options *options, struct error *err);

struct pusher;

/* Begins with what the spool holds. The server need not be up. */
int pusher_start(const struct push_options *options, struct pusher **out, struct error *err);

/* Splits and spools a window. It never waits for the network. One thread at a time. */
void pusher_add(struct pusher *pusher, const struct profile *window);

/* The server's URL, without credentials or a query. */
const char *pusher_address(const struct pusher *pusher);

/* From any thread. */
struct push_counts pusher_counts(struct pusher *pusher);

/*
 * After a last try of at most three seconds, the rest stays in the spool. Returns how many samples
 * waited only in memory, and are lost. Only pusher_counts() and pusher_free() may follow.
 */
uint64_t pusher_stop(struct pusher *pusher);

/* Stops it, unless that is done. */
void pusher_free(struct pusher *pusher);
DEFINE_AUTO(pusher_free, struct pusher *)
