#include "os/fd_message.h"

#include <string.h>
#include <sys/socket.h>

struct message {
	int number;
	struct iovec data;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct msghdr header;
};

static void message_init(struct message *message, int number)
{
	*message = (struct message){ number, .data = { &message->number, sizeof(number) } };
	message->header = (struct msghdr){
		.msg_iov = &message->data,
		.msg_iovlen = 1,
		.msg_control = message->control,
		.msg_controllen = sizeof(message->control),
	};
}

void fd_message_send(int socket_fd, int number, int fd)
{
	struct message message;

	message_init(&message, number);
	struct cmsghdr *rights = CMSG_FIRSTHDR(&message.header);

	*rights = (struct cmsghdr){ CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
	if (fd < 0)
		message.header.msg_controllen = 0;
	sendmsg(socket_fd, &message.header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool fd_message_receive(int socket_fd, int *number, int *fd)
{
	struct message message;

	message_init(&message, 0);
	*fd = -1;
	if (recvmsg(socket_fd, &message.header, MSG_CMSG_CLOEXEC) <= 0)
		return false;
	if (CMSG_FIRSTHDR(&message.header))
		memcpy(fd, CMSG_DATA(CMSG_FIRSTHDR(&message.header)), sizeof(*fd));
	*number = message.number;
	return true;
}
