#include "os/signals.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/thread.h"
#include "os/log.h"

/* `timeout`, sudo and systemd may each pass one request on as two signals. */
#define REPEAT_S 2
#define TIMEOUT_S 30

static struct {
	int number;
	sighandler_t ours, original;
} changed[] = {
	{ SIGPIPE, SIG_IGN, NULL },
	{ SIGXFSZ, SIG_IGN, NULL },
	{ SIGCHLD, SIG_DFL, NULL }, /* if ignored, our children would leave no status */
};

static sigset_t original_mask;
static int signal_fd, stop_fd; /* of shutdown_watch() */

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

static void *watch(__attribute__((unused)) void *context)
{
	struct pollfd signals = { signal_fd, POLLIN, 0 };

	signals_await(signal_fd);
	eventfd_write(stop_fd, 1);
	sleep(REPEAT_S);
	while (signals_take(signal_fd).number)
		continue;
	bool is_told = poll(&signals, 1, (TIMEOUT_S - REPEAT_S) * 1000) > 0;

	say("ctprof: %s; what was not yet written is lost",
	    is_told ? "ending at once" : "giving up: the disk hangs, or no CPU is free");
	log_queue_flush();
	_exit(EXIT_FAILURE);
}

int shutdown_watch(struct error *err)
{
	pthread_t thread;

	signal_fd = signals_catch(err);
	if (signal_fd < 0)
		return signal_fd;
	stop_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (stop_fd < 0)
		return error_from_errno(err, "cannot catch signals");
	int rc = thread_start(&thread, watch, NULL, err);

	if (rc < 0)
		return rc;
	pthread_detach(thread);
	log_queue_start();
	return stop_fd;
}
