/* Asks many hosts over and over, and keeps what each last said. */
#pragma once

#include "fleet/request.h"
#include "fleet/usage.h"

enum host_state {
	HOST_UP,
	HOST_LATE,    /* still being waited for */
	HOST_DOWN,    /* for now */
	HOST_REFUSED, /* in a way that will not pass by itself */
};

struct host_status {
	const char *name;
	enum host_state state;
	bool has_been_up;
	uint64_t asked_in;  /* the round of the call that is under way, or 0 */
	struct usage usage; /* if it is up */
	struct error error; /* otherwise */
};

struct watch {
	const struct hosts *hosts;
	struct fleet_request request;
	bool wants_hot_spots;
	struct http_client *client;
	struct host_status *statuses;
	uint64_t round;
	size_t awaited; /* calls of this round */
	bool has_answer;
};

/* `hosts` must outlive it. It needs its deinit even after a failure. */
int watch_init(struct watch *watch, const struct hosts *hosts, struct fleet_request request,
	       bool wants_hot_spots, struct error *err);
void watch_deinit(struct watch *watch);

/*
 * Takes the request's duration and a little more. A host that has not answered by then is left to
 * a later round, and holds up no other. Returns each host's status, valid until the next call, or
 * NULL once `stop_fd` is readable.
 */
const struct host_status *watch_round(struct watch *watch, int stop_fd);
