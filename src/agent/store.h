/* The thread that keeps windows in the folder. While the disk is full or hangs, they wait. */
#pragma once

#include <semaphore.h>

#include "agent/backlog.h"
#include "agent/finish.h"
#include "agent/retention.h"

struct store {
	struct agent_state *state;
	char *host; /* as it is in file names */
	struct window_backlog backlog;
	pthread_t thread;
	sem_t news;
	bool has_thread;
	_Atomic bool is_ending;

	/* The thread's from the first window on, but for the retention's limits, which stay. */
	struct agent_folder folder;
	struct retention retention;
	struct error trouble; /* the last that was told; or "" */
	bool has_told_of_size, has_told_of_room, has_told_of_limits;
};

/* `*out` needs store_free() after a failure too. */
int store_open(struct agent_state *state, struct store **out, struct error *err);
void store_free(struct store *store);

/* It never waits for the disk. The window may gain a comment. */
void store_add(struct store *store, struct profile *window, uint64_t samples);

/* A last try. Returns how many windows it had to give up. */
size_t store_finish(struct store *store);
