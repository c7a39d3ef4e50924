#include "http/unauthenticated.h"

#include <string.h>
#include <sys/socket.h>

#include "base/lock.h"

static void remove_at(struct unauthenticated *list, size_t index)
{
	list->count--;
	memmove(list->sockets + index, list->sockets + index + 1,
		(list->count - index) * sizeof(*list->sockets));
}

void unauthenticated_add(struct unauthenticated *list, int fd)
{
	WITH_LOCK(&list->lock);

	if (list->count == MAX_UNAUTHENTICATED) {
		shutdown(list->sockets[0], SHUT_RDWR);
		remove_at(list, 0);
	}
	list->sockets[list->count++] = fd;
}

void unauthenticated_remove(struct unauthenticated *list, int fd)
{
	WITH_LOCK(&list->lock);

	for (size_t i = 0; i < list->count; i++) {
		if (list->sockets[i] == fd) {
			remove_at(list, i);
			break;
		}
	}
}
