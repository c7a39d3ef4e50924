#include "os/signals.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/memory.h"

static struct {
	int number;
	sighandler_t ours, original;
} changed[] = {
	{ SIGPIPE, SIG_IGN, NULL },
	{ SIGXFSZ, SIG_IGN, NULL },
	{ SIGCHLD, SIG_DFL, NULL }, /* if ignored, our children would leave no status */
};

static sigset_t original_mask;

int signals_catch(struct error *err)
{
	struct sigaction hangup;
	sigset_t caught;

	for (size_t i = 0; i < ARRAY_SIZE(changed); i++)
		changed[i].original = signal(changed[i].number, changed[i].ours);
	sigemptyset(&caught);
	sigaddset(&caught, SIGINT);
	sigaddset(&caught, SIGTERM);
	/* Under nohup, the recording is meant to outlive the terminal. */
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(&caught, SIGHUP);
	sigprocmask(SIG_BLOCK, &caught, &original_mask);
	int fd = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);

	return fd < 0 ? error_from_errno(err, "cannot catch signals") : fd;
}

struct stop_request signals_take(int fd)
{
	struct signalfd_siginfo info;

	if (read(fd, &info, sizeof(info)) != sizeof(info))
		return (struct stop_request){ 0 };
	return (struct stop_request){ (int)info.ssi_signo,
				      info.ssi_signo == SIGINT && info.ssi_code == SI_KERNEL };
}

void signals_await(int fd)
{
	while (!signals_take(fd).number)
		poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, -1);
}

void signals_restore(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(changed); i++)
		signal(changed[i].number, changed[i].original);
	sigprocmask(SIG_SETMASK, &original_mask, NULL);
}
