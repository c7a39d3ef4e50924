/*
 * false_shim MODE: makes a channel by hand, and gives it to the recorder that started it. It needs
 * no driver, so guests run it too. All modes but `honest` are hostile.
 */
#include <fcntl.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "../../src/shim/channel.h"
#include "work.h"

#define LAUNCHES 100

static struct channel *channel;

static uint64_t now_ns(void)
{
	return (uint64_t)(clock_seconds(CLOCK_MONOTONIC) * 1e9);
}

static void call_recorder(int fd)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const char *name = getenv(RECORDER_VARIABLE) ?: "";
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = "";
	struct iovec data = { &(int){ 0 }, sizeof(int) };
	struct msghdr message = { .msg_iov = &data,
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	int socket_fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);

	strncpy(address.sun_path + 1, name, sizeof(address.sun_path) - 2);
	*CMSG_FIRSTHDR(&message) = (struct cmsghdr){ CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &fd, sizeof(fd));
	if (connect(socket_fd, (struct sockaddr *)&address, 3 + strlen(name)) < 0 ||
	    sendmsg(socket_fd, &message, 0) < 0)
		exit(1);
}

FRAME static void launch(void)
{
	uint64_t position = channel->head++, launch_ns = now_ns();
	struct channel_record *record = &channel->records[position % CHANNEL_RECORDS];

	prctl(MARKER_OPTION, position + 1, 0, 0, 0);
	*record = (struct channel_record){
		0,	  now_ns(), .launch_ns = launch_ns, position + 1, gettid(), .is_marked = 1,
		.name = 1
	};
	record->end_ns = record->start_ns + 1000;
	__atomic_store_n(&record->sequence, position + 1, __ATOMIC_RELEASE);
}

FRAME static void submit_all(void)
{
	for (int i = 0; i < LAUNCHES; i++) {
		launch();
		usleep(2000);
	}
}

static void scribble(void)
{
	for (double until = clock_seconds(CLOCK_MONOTONIC) + 1;
	     clock_seconds(CLOCK_MONOTONIC) < until;) {
		uint64_t position = channel->head % CHANNEL_RECORDS;

		channel->head = position;
		launch();
		((char *)&channel->records[position])[8 + random() % 56] = (char)random();
		((char *)channel)[12 + random() % offsetof(struct channel, records)] =
			(char)random();
		channel->names[random() % 4096] = (char)random();
		usleep(1); /* or the test would take long to read the profile */
	}
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	int fd = memfd_create(CHANNEL_NAME, MFD_ALLOW_SEALING);

	if (ftruncate(fd, sizeof(*channel)) < 0)
		return 1;
	if (strcmp(mode, "shrinking") != 0)
		fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK);
	channel = mmap(NULL, sizeof(*channel), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	channel->magic = CHANNEL_MAGIC;
	channel->version = CHANNEL_VERSION + !strcmp(mode, "newer");
	channel->clock_offset_ns =
		(int64_t)(clock_seconds(CLOCK_REALTIME) * 1e9) - (int64_t)now_ns();
	strncpy(channel->names + 1, argc > 2 ? argv[2] : "_Z4axpyIfEvPT_", MAX_OPERATION_NAME);
	strncpy(channel->devices[0].model, argc > 2 ? argv[2] : "Model A", 95);
	call_recorder(fd);
	submit_all();
	if (!strcmp(mode, "scribbling"))
		scribble();
	for (uint32_t i = 0; !strcmp(mode, "streams") && i < 100000; i++) {
		uint64_t position = channel->head;

		channel->records[position] = channel->records[0];
		channel->records[position].stream = i;
		channel->records[position].sequence = position + 1;
		__atomic_store_n(&channel->head, position + 1, __ATOMIC_RELEASE);
	}
	if (!strcmp(mode, "overrun"))
		channel->head += 3 * (uint64_t)CHANNEL_RECORDS;
	for (int i = 0; !strcmp(mode, "flood") && i < 1000000; i++)
		prctl(MARKER_OPTION, 1000 + i, 0, 0, 0);
	if (!strcmp(mode, "shrinking") && ftruncate(fd, 0) < 0)
		return 1;
	usleep(200000);
	return 0;
}
