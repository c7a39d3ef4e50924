#include "web/browser.h"

#include <sys/wait.h>
#include <unistd.h>

#include "os/child.h"
#include "os/log.h"
#include "os/output.h"

/*
 * NULL if there is none. Without a display, xdg-open would start a browser in this terminal. A
 * remote editor sets BROWSER to a program that opens one where the user is.
 */
static char *find_opener(void)
{
	if (*(getenv("DISPLAY") ?: "") || *(getenv("WAYLAND_DISPLAY") ?: ""))
		return "xdg-open";
	return *(getenv("BROWSER") ?: "") ? getenv("BROWSER") : NULL;
}

/* In a session of its own, so that the Ctrl-C that ends us spares the browser. */
static void open_browser(char *opener, char *url)
{
	char *const words[] = { "setsid", "--fork", opener, url, NULL };
	SCOPED(child_deinit) struct child child = { 0 };
	struct error err;

	if (child_prepare(&(struct child_options){ .argv = words, .stdout_to_stderr = true },
			  &child, &err) < 0 ||
	    child_release(&child, &err) < 0)
		say("No browser was opened: %s.", err.text);
	else
		waitpid(child.pid, NULL, 0);
}

int browser_invite(const struct invitation *invitation, const struct http_entrance *entrance,
		   const char *title, struct error *err)
{
	const struct http_listener *listener = invitation->listener;
	unsigned port = listener->address.port;

	/* The token opens more than the profile does: pprof shows source files. */
	output_keep_private();
	if (invitation->to == stdout)
		output_narrow_stdout();
	if (fprintf(invitation->to, "%s\n", entrance->url) < 0 || fflush(invitation->to) != 0)
		return error_from_errno(err, "cannot print the address");
	say("Open that address to see %s. Press Ctrl-C to end.", title);
	if (!listener->is_loopback)
		say("Other hosts can reach it, and neither the token nor the profile is encrypted.");
	else if (getenv("SSH_CONNECTION"))
		say("From your own machine, forward the port first: ssh -L %u:localhost:%u HOST",
		    port, port);
	if (invitation->may_open_browser && isatty(fileno(invitation->to)) && find_opener())
		open_browser(find_opener(), entrance->ticket_url);
	return 0;
}
