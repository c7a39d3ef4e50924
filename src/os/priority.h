/* A thousand runnable threads must not keep us from emptying the kernel's rings. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/*
 * Gives the calling thread the highest ordinary priority that we may have, unless we were started
 * with a lowered one. The threads and processes that it starts meanwhile inherit that. Returns the
 * nice value to restore.
 */
int priority_raise(void);
void priority_restore(int nice);

/*
 * For a thread whose work is short and bounded: the lowest real-time priority, or else as above.
 * Among thousands of runnable threads, even nice -20 waits half a second for its turn.
 */
void priority_make_urgent(void);

/* Its holder runs with the priority of whoever waits for it. */
void priority_init_lock(pthread_mutex_t *lock);
