/* The thread that keeps windows in the folder. While the disk is full or hangs, they wait. */
#pragma once

#include "agent/finish.h"
#include "agent/retention.h"

struct store;

/* `*out` needs store_free() after a failure too. */
int store_open(struct agent_state *state, struct store **out, struct error *err);
void store_free(struct store *store);

/* Only its limits, which do not change, may be read. */
const struct retention *store_retention(const struct store *store);

/* Before the first is added: whether the name of a window that started then is taken. */
bool store_has_window(const struct store *store, int64_t start_ns);

/* It never waits for the disk. The window may gain a comment. */
void store_add(struct store *store, struct profile *window, uint64_t samples);

/* A last try. Returns how many windows it had to give up. */
size_t store_finish(struct store *store);
