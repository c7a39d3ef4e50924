/* Keeps windows in the folder. While that fails, as on a full disk, they wait in memory. */
#pragma once

#include "agent/finish.h"
#include "agent/retention.h"

struct store;

int store_open(struct agent_state *state, struct store **out, struct error *err);
void store_free(struct store *store);

/* Whether the name of a window that started then is taken. */
bool store_has_window(const struct store *store, int64_t start_ns);

void store_add(struct store *store, const struct profile *window, uint64_t samples);

/* A last try. Returns how many windows it had to give up. */
size_t store_finish(struct store *store);
