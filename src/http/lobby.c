#include "http/lobby.h"

#include <string.h>
#include <sys/socket.h>

#include "base/lock.h"

static void remove_at(struct http_lobby *lobby, size_t index)
{
	lobby->count--;
	memmove(lobby->sockets + index, lobby->sockets + index + 1,
		(lobby->count - index) * sizeof(*lobby->sockets));
}

void http_lobby_enter(struct http_lobby *lobby, int fd)
{
	WITH_LOCK(&lobby->lock);

	if (lobby->count == HTTP_LOBBY_SIZE) {
		shutdown(lobby->sockets[0], SHUT_RDWR);
		remove_at(lobby, 0);
	}
	lobby->sockets[lobby->count++] = fd;
}

void http_lobby_leave(struct http_lobby *lobby, int fd)
{
	WITH_LOCK(&lobby->lock);

	for (size_t i = 0; i < lobby->count; i++) {
		if (lobby->sockets[i] == fd) {
			remove_at(lobby, i);
			break;
		}
	}
}
