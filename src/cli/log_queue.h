/*
 * Lines for stderr, written by a thread of their own: a reader that stalls must not stall the
 * sampling. What does not fit is dropped and counted.
 */
#pragma once

#include <stdbool.h>

/* Once. From then on, say() never waits. */
void log_queue_start(void);

/* Gives what is waiting a second to be written. exit() does so too. */
void log_queue_flush(void);

/* Returns false unless it was started. */
bool log_queue_add(const char *line);
