/* One profile from each of many hosts, all asked at the same moment. */
#pragma once

#include "fleet/request.h"

struct gather_options {
	const struct hosts *hosts;
	struct fleet_request request; /* without a sink */
	uint32_t attempts;
	const char *folder; /* where answers wait */
	int stop_fd;	    /* once it is readable, only the answers that have come are taken */

	/* Gets each profile with samples, and may change it. Several threads call it at once. */
	int (*take)(void *context, const struct host *host, struct profile *profile,
		    struct error *err);
	void *context;
};

enum gather_end {
	GATHER_STOPPED, /* by `stop_fd`, before any of the others */
	GATHER_TAKEN,
	GATHER_EMPTY,	    /* the last attempt had no samples */
	GATHER_UNAVAILABLE, /* the last attempt failed in a way that may pass */
	GATHER_FAILED,	    /* in a way that further attempts would not fix */
};

struct gather_result {
	enum gather_end end;
	uint32_t attempts;
	struct error error; /* of the last attempt that failed, or "" */
};

/* Fills a zeroed result for each host, and announces retries. It fails only before it asks. */
int gather(const struct gather_options *options, struct gather_result *results, struct error *err);
