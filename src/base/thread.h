/* Starting threads, with failures in the usual form. */
#pragma once

#include <pthread.h>

#include "base/error.h"

int thread_start(pthread_t *thread, void *(*run)(void *), void *context, struct error *err);

/* With every signal blocked in it, so that none is taken from another thread's signalfd. */
int thread_start_without_signals(pthread_t *thread, void *(*run)(void *), void *context,
				 struct error *err);
