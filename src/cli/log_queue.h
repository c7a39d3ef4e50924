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

/* Waits until all is written, however long that takes. From then on, say() writes by itself. */
void log_queue_stop(void);

/* For the terminal's status line. With `may_skip`, it is left out while other text waits. */
void log_queue_add_status(const char *text, bool may_skip);

/* Returns false unless it was started. */
bool log_queue_add(const char *line);
