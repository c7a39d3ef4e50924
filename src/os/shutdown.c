#include "os/shutdown.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/thread.h"
#include "os/log.h"
#include "os/signals.h"

/* `timeout`, sudo and systemd may each pass one request on as two signals. */
#define REPEAT_S 2
#define TIMEOUT_S 30

static int signal_fd, stop_fd;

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
