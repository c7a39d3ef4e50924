#include "cli/view_launch.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/caller.h"
#include "cli/child.h"
#include "cli/command.h"
#include "cli/pprof_tool.h"
#include "format/pprof.h"
#include "web/export.h"
#include "web/site.h"

#define KEPT_MEMORY (32 << 20)

/* Without a display, xdg-open would start a browser in this terminal. */
static bool is_on_desktop(void)
{
	return isatty(STDOUT_FILENO) &&
	       (*(getenv("DISPLAY") ?: "") || *(getenv("WAYLAND_DISPLAY") ?: ""));
}

/* In a session of its own, so that the Ctrl-C that ends us spares the browser. */
static void open_browser(char *url)
{
	char *const words[] = { "setsid", "--fork", "xdg-open", url, NULL };
	SCOPED(child_deinit) struct child child = { 0 };
	struct error err;

	if (child_prepare(&(struct child_options){ .argv = words, .stdout_to_stderr = true },
			  &child, &err) < 0 ||
	    child_release(&child, &err) < 0)
		say("No browser was opened: %s.", err.text);
	else
		waitpid(child.pid, NULL, 0);
}

static void end_now(__attribute__((unused)) int number)
{
	_exit(EXIT_OK);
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

int view_launch_site(const struct subjects *subjects, const struct http_listener *listener,
		     bool may_open_browser, struct error *err)
{
	/* A redraw takes tens of megabytes. Fresh pages for them would cost a fifth of its time. */
	mallopt(M_MMAP_THRESHOLD, KEPT_MEMORY);
	mallopt(M_TRIM_THRESHOLD, KEPT_MEMORY);
	/* First, so that the server's threads leave the signals to us. */
	AUTO_CLOSE int signal_fd = signals_catch(err);
	SCOPED(site_deinit) struct site site = { 0 };
	int rc = signal_fd < 0 ? signal_fd : site_start(&site, subjects, listener, err);
	unsigned port = listener->address.port;

	if (rc < 0)
		return rc;
	if (printf("%s\n", site.url) < 0 || fflush(stdout) != 0)
		return error_from_errno(err, "cannot write to stdout");
	say("Open that address to see %s. Press Ctrl-C to end.", subjects->main.title);
	if (!listener->is_loopback)
		say("Other hosts can reach it, and neither the token nor the profile is encrypted.");
	else if (getenv("SSH_CONNECTION"))
		say("From your own machine, forward the port first: ssh -L %u:localhost:%u HOST",
		    port, port);
	if (may_open_browser && is_on_desktop())
		open_browser(site.ticket_url);
	signals_await(signal_fd);
	end_at_next_signal();
	return 0;
}

/* A folder that only the user behind sudo can read. */
struct scratch {
	char *folder, *profile, *base;
};

static void scratch_deinit(struct scratch *scratch)
{
	WITH_CALLER_RIGHTS;
	char *paths[] = { scratch->profile, scratch->base, scratch->folder };

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		if (paths[i])
			remove(paths[i]);
		free(paths[i]);
	}
}

static int export_to(const struct subjects *subjects, const struct subject *subject,
		     const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0)
		return error_from_errno(err, "cannot write %s", path);
	struct export_options options = { .pair = subjects->base.profile ? subjects : NULL };
	AUTO(profile_free) struct profile *part = NULL;
	int rc = export_select(subject, &(struct filter){ 0 }, &options, &part, err);

	rc = rc ?: pprof_write(part, fd, err);
	return rc < 0 ? error_set(err, rc, "cannot hand %s to pprof: %s", subject->title, err->text)
		      : 0;
}

static int scratch_fill(struct scratch *scratch, const struct subjects *subjects, struct error *err)
{
	WITH_CALLER_RIGHTS;
	const char *parent = getenv("TMPDIR") ?: "/tmp";
	AUTO_FREE char *folder = xasprintf("%s/ctprof-XXXXXX", parent);

	if (!mkdtemp(folder))
		return error_from_errno(err, "cannot make a folder in %s", parent);
	scratch->folder = TAKE(folder);
	scratch->profile = xasprintf("%s/profile.pb.gz", scratch->folder);
	int rc = export_to(subjects, &subjects->main, scratch->profile, err);

	if (rc < 0 || !subjects->base.profile)
		return rc;
	scratch->base = xasprintf("%s/base.pb.gz", scratch->folder);
	return export_to(subjects, &subjects->base, scratch->base, err);
}

int view_launch_pprof(const struct subjects *subjects, struct error *err)
{
	AUTO_CLOSE int signal_fd = signals_catch(err);
	SCOPED(scratch_deinit) struct scratch scratch = { 0 };
	int rc = signal_fd < 0 ? signal_fd : scratch_fill(&scratch, subjects, err);

	return rc ?: pprof_serve(scratch.profile, scratch.base, signal_fd, err);
}
