/* A bounded queue of encoded windows that wait for the disk. Any thread may use it. */
#pragma once

#include "agent/state.h"

struct waiting_window {
	char *bytes; /* gzipped pprof */
	size_t size;
	int64_t start_ns;
	uint64_t samples;
	uint64_t reported_losses; /* the lost samples of earlier windows that it reports */
};

/* Start with the state and the lock. */
struct window_backlog {
	struct agent_state *state;
	pthread_mutex_t lock;
	VEC(struct waiting_window) windows;
	size_t size;
	bool has_one_out, is_losing;
	uint64_t reported_losses; /* the sum of that, over the windows that are stored or wait */
};

void window_backlog_deinit(struct window_backlog *backlog);

/* Keeps it encoded. First it gains a comment on lost windows, unless another has told of them. */
void window_backlog_add(struct window_backlog *backlog, struct profile *window, uint64_t samples);

/* Lends the oldest, if there is any, until window_backlog_return(). */
bool window_backlog_lend(struct window_backlog *backlog, struct waiting_window *window);
void window_backlog_return(struct window_backlog *backlog, struct waiting_window window,
			   bool is_stored);

/* Counts all as lost, and returns how many they were. */
size_t window_backlog_give_up(struct window_backlog *backlog);
