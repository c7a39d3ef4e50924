/*
 * The connections that have yet to show the token. There is room for only so many, and the oldest
 * makes way, so that idle or slow strangers cannot take up all of a server's connections.
 */
#pragma once

#include <pthread.h>
#include <stddef.h>

#define HTTP_LOBBY_SIZE 64

/* Start with { .lock = PTHREAD_MUTEX_INITIALIZER }. Any thread may use it. */
struct http_lobby {
	pthread_mutex_t lock;
	int sockets[HTTP_LOBBY_SIZE]; /* oldest first */
	size_t count;
};

/* The socket must leave before it is closed. One that makes way is shut down, not closed. */
void http_lobby_enter(struct http_lobby *lobby, int fd);

/* Does nothing if the socket is not there. */
void http_lobby_leave(struct http_lobby *lobby, int fd);
