/*
 * The connections that have yet to show the token. There is room for only so many, and the oldest
 * makes way, so that idle or slow strangers cannot take up all of a server's connections.
 */
#pragma once

#include <pthread.h>
#include <stddef.h>

#define MAX_UNAUTHENTICATED 64

/* Start with { .lock = PTHREAD_MUTEX_INITIALIZER }. Any thread may use it. */
struct unauthenticated {
	pthread_mutex_t lock;
	int items[MAX_UNAUTHENTICATED]; /* oldest first */
	size_t count;
};

/* The socket must be removed before it is closed. One that makes way is shut down, not closed. */
void unauthenticated_add(struct unauthenticated *list, int fd);

/* Does nothing if the socket is not there. */
void unauthenticated_remove(struct unauthenticated *list, int fd);
