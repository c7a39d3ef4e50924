#include "base/thread.h"

#include <signal.h>

int thread_start(pthread_t *thread, void *(*run)(void *), void *context, struct error *err)
{
	int failure = pthread_create(thread, NULL, run, context);

	return failure ? error_set(err, -failure, "cannot start a thread: %s", strerror(failure))
		       : 0;
}

int thread_start_without_signals(pthread_t *thread, void *(*run)(void *), void *context,
				 struct error *err)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	int rc = thread_start(thread, run, context, err);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return rc;
}
