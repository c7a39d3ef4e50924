#include "web/launch.h"

#include <malloc.h>
#include <signal.h>
#include <unistd.h>

#include "os/signals.h"
#include "web/browser.h"
#include "web/pprof/view.h"

#define KEPT_MEMORY (32 << 20)

static void end_now(__attribute__((unused)) int number)
{
	_exit(EXIT_SUCCESS);
}

/*
 * Stopping the server waits for the answers that are under way. Unlike in ending.h, nothing is left
 * to be written, so a second signal may end the process at once, and successfully.
 */
static void end_at_next_signal(void)
{
	sigset_t ending;

	signal(SIGINT, end_now);
	signal(SIGTERM, end_now);
	sigemptyset(&ending);
	sigaddset(&ending, SIGINT);
	sigaddset(&ending, SIGTERM);
	pthread_sigmask(SIG_UNBLOCK, &ending, NULL);
}

int view_launch_site(const struct datasets *datasets, const struct invitation *invitation,
		     struct error *err)
{
	/* A redraw takes tens of megabytes. Fresh pages for them would cost a fifth of its time. */
	mallopt(M_MMAP_THRESHOLD, KEPT_MEMORY);
	mallopt(M_TRIM_THRESHOLD, KEPT_MEMORY);
	/* First, so that the server's threads leave the signals to us. */
	AUTO_CLOSE int signal_fd = signals_catch(err);
	SCOPED(open_pprofs_deinit)
	struct open_pprofs pprofs = { .lock = PTHREAD_MUTEX_INITIALIZER };
	SCOPED(site_deinit)
	struct site site = { .serve_pprof = open_pprofs_answer, .pprofs = &pprofs };
	int rc = signal_fd < 0 ? signal_fd : site_start(&site, datasets, invitation->listener, err);

	rc = rc ?: browser_invite(invitation, &site.entrance, datasets->main.title, err);
	if (rc < 0)
		return rc;
	signals_await(signal_fd);
	end_at_next_signal();
	return 0;
}
