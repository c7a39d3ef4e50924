/* The thread that symbolizes the regular windows, and hands them on. */
#pragma once

#include "agent/store.h"

struct writer;

/* `store` may be NULL. */
int writer_start(struct agent_state *state, struct store *store, struct writer **out,
		 struct error *err);

/* Takes the window, and never waits. If the writer is far behind, the window is counted as lost. */
void writer_add(struct writer *writer, struct closed_window *window);

/* Finishes what it has, in a hurry. */
void writer_free(struct writer *writer);
