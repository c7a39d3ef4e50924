/* SIGINT, SIGTERM and SIGHUP, as requests to finish that arrive on a descriptor. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct stop_request {
	int number;	    /* 0 if there is none */
	bool from_terminal; /* so our children have had it too */
};

/* Returns the descriptor. From here on, neither these nor a broken pipe end the process. */
int signals_catch(struct error *err);

/* The next request, without waiting. */
struct stop_request signals_take(int fd);

/* Waits for a request, and takes it. */
void signals_await(int fd);

/* For a child about to exec: puts back what we started with. */
void signals_restore(void);

/*
 * Catches the signals, and returns a descriptor that is readable from the first on. It stays open.
 * If the process has not ended 30 s later, or at a further signal, it exits with a failure.
 * So a hung disk cannot put off the end. Nor can a stalled stderr: this starts the log queue.
 */
int shutdown_watch(struct error *err);
