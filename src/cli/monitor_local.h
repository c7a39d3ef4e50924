/* The rounds of `ctprof monitor` on this host, from an agent that stores and serves nothing. */
#pragma once

#include "fleet/watch.h"

struct local_watch {
	const char *cgroup, *drivers_file; /* or NULL */
	uint32_t hz;
	uint64_t duration_ns;
	bool wants_hot_spots;
	int stop_fd;

	/* Once sampling can begin. */
	void (*begin)(void *context);
	/* On another thread. Returns whether another round is wanted. */
	bool (*take_round)(void *context, const struct host_status *host,
			   const struct profile *window);
	void *context;
};

/* Until `stop_fd` is readable, or no more rounds are wanted. It fails only before `begin`. */
int monitor_local_run(struct local_watch *watch, struct error *err);
