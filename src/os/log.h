/*
 * Messages on stderr. During sampling a thread of their own writes them from a queue, since a
 * reader that stalls must not stall the sampling. What does not fit in the queue is dropped and
 * counted.
 */
#pragma once

#include <stdbool.h>

/* Prints a line in which no text, whoever wrote it, can act on the terminal. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For a line of a service's log, which others may write to as well. */
#define say_prefixed(...) say("ctprof: " __VA_ARGS__)

/* Call it once. From then on, say() never waits. */
void log_queue_start(void);

/* Gives what is waiting a second to be written. exit() does so too. */
void log_queue_flush(void);

/* Waits until all is written, however long that takes. From then on, say() writes by itself. */
void log_queue_stop(void);

/* For the terminal's status line. With `may_skip`, it is left out while other text waits. */
void log_queue_add_status(const char *text, bool may_skip);
