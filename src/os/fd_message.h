/* A number, with or without a descriptor, over a SOCK_SEQPACKET socket. Safe in signal handlers. */
#pragma once

#include <stdbool.h>

/* `fd` is -1 for none. It never blocks. */
void fd_message_send(int socket_fd, int number, int fd);

/* Blocks. Returns false once the other side is gone. `*fd` is -1 for none. */
bool fd_message_receive(int socket_fd, int *number, int *fd);
