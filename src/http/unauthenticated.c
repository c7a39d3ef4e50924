#include "http/unauthenticated.h"

#include <sys/socket.h>

#include "base/lock.h"
#include "base/vec.h"

void unauthenticated_add(struct unauthenticated *list, int fd)
{
	WITH_LOCK(&list->lock);

	if (list->count == MAX_UNAUTHENTICATED) {
		shutdown(list->items[0], SHUT_RDWR);
		vec_remove(list, 0);
	}
	list->items[list->count++] = fd;
}

void unauthenticated_remove(struct unauthenticated *list, int fd)
{
	WITH_LOCK(&list->lock);

	for (size_t i = list->count; i-- > 0;)
		if (list->items[i] == fd)
			vec_remove(list, i);
}
