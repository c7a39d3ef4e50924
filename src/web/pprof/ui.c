#include "web/pprof/ui.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/lock.h"
#include "base/thread.h"
#include "http/relay.h"
#include "http/server.h"
#include "os/log.h"
#include "os/signals.h"
#include "web/pprof/private_port.h"

#define POLL_INTERVAL_MS 50
#define SLOW_START_NS NS_PER_S
#define GRACE_NS (2 * NS_PER_S)

enum pprof_state {
	PPROF_STARTING,
	PPROF_SERVING,
	PPROF_ENDED,
};

struct pprof_ui {
	text_list words;
	const char *why_slow;
	pthread_t thread;
	bool has_thread;
	_Atomic bool is_asked_to_end;
	_Atomic enum pprof_state state;
	int news_fd; /* readable after a change of state */

	pthread_mutex_t lock; /* for the port, which takes one request at a time */
	struct private_port port;

	/* The thread's, until it has ended. */
	char line[1024];
	size_t line_length;
	int rc;
	struct error failure;
};

static void set_state(struct pprof_ui *ui, enum pprof_state state)
{
	ui->state = state;
	eventfd_write(ui->news_fd, 1);
}

static void end_line(struct pprof_ui *ui)
{
	ui->line[ui->line_length] = '\0';
	/* That address leads nowhere, or to someone else's server. */
	if (ui->line_length && !text_starts_with(ui->line, "Serving web UI on"))
		say("%s", ui->line);
	ui->line_length = 0;
}

static void pass_on_messages(struct pprof_ui *ui, int fd)
{
	for (char next; fd_is_readable(fd) && read(fd, &next, 1) == 1;) {
		if (next != '\n')
			ui->line[ui->line_length++] = next;
		if (next == '\n' || ui->line_length == sizeof(ui->line) - 1)
			end_line(ui);
	}
}

static void watch(struct pprof_ui *ui, const struct child *child, int messages_fd)
{
	uint64_t slow_ns = clock_now_ns() + SLOW_START_NS;

	while (!ui->is_asked_to_end && !child_has_ended(child)) {
		struct pollfd polled[] = { { ui->port.calls_fd, POLLIN, 0 },
					   { messages_fd, POLLIN, 0 } };

		poll(polled, ARRAY_SIZE(polled), POLL_INTERVAL_MS);
		if (polled[0].revents & POLLIN)
			private_port_attend(&ui->port);
		pass_on_messages(ui, messages_fd);
		if (ui->state != PPROF_STARTING)
			continue;
		if (private_port_connect(&ui->port)) {
			private_port_disconnect(&ui->port);
			set_state(ui, PPROF_SERVING);
		} else if (clock_now_ns() > slow_ns) {
			say("%s", ui->why_slow);
			slow_ns = UINT64_MAX;
		}
	}
}

/* The whole group, which may hold Go's compilers, dot or objdump. */
static void end_group(const struct child *child)
{
	uint64_t deadline_ns = clock_now_ns() + GRACE_NS;

	kill(-child->pid, SIGTERM);
	while (!child_has_ended(child) && clock_now_ns() < deadline_ns)
		poll(&(struct pollfd){ child->pidfd, POLLIN, 0 }, 1, POLL_INTERVAL_MS);
	kill(-child->pid, SIGKILL);
}

static int run_pprof(struct pprof_ui *ui, struct error *err)
{
	SCOPED(child_deinit) struct child child = { 0 };
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_from_errno(err, "cannot start pprof");
	AUTO_CLOSE int ours = ends[0];
	AUTO_CLOSE int theirs = ends[1];
	struct child_options how = { ui->words.items, .is_daemon = true, .messages_fd = theirs };
	int rc = private_port_launch(how, &child, &ui->port, err);

	if (rc < 0)
		return rc;
	watch(ui, &child, ours);
	pass_on_messages(ui, ours);
	end_line(ui);
	end_group(&child);
	int status = child_wait(&child, -1).status;

	return status ? error_set(err, -ECHILD, "pprof failed with status %d", status) : 0;
}

/* It also forks, since the child ends with the thread that made it. */
static void *supervise(void *context)
{
	struct pprof_ui *ui = context;

	ui->rc = run_pprof(ui, &ui->failure);
	/* A request that waits in its queue would wait for ever. */
	shutdown(ui->port.client_fd, SHUT_RDWR);
	set_state(ui, PPROF_ENDED);
	return NULL;
}

int pprof_ui_start(const struct pprof_input *input, struct pprof_ui **out, struct error *err)
{
	AUTO(pprof_ui_free) struct pprof_ui *ui = xmalloc(sizeof(*ui));

	*ui = (struct pprof_ui){ .news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .port = PRIVATE_PORT_NONE };
	if (ui->news_fd < 0)
		return error_from_errno(err, "cannot start pprof");
	pprof_build_command(input, private_port_address(), &ui->words);
	vec_push(&ui->words, NULL);
	ui->why_slow =
		!strcmp(path_base(ui->words.items[0]), "go")
			? "Waiting for pprof. A current Go builds it on first use, which can "
			  "take a minute or more."
			: "Waiting for pprof to read the profile.";
	int rc = thread_start(&ui->thread, supervise, ui, err);

	ui->has_thread = rc == 0;
	if (rc == 0)
		*out = TAKE(ui);
	return rc;
}

void pprof_ui_free(struct pprof_ui *ui)
{
	if (!ui)
		return;
	ui->is_asked_to_end = true;
	if (ui->has_thread)
		pthread_join(ui->thread, NULL);
	private_port_deinit(&ui->port);
	close_fd_at(&ui->news_fd);
	text_list_deinit(&ui->words);
	free(ui);
}

/* Waits until it has reached `state`. Returns false if `stop_fd` became readable first. */
static bool await_state(struct pprof_ui *ui, enum pprof_state state, int stop_fd)
{
	struct pollfd polled[] = { { stop_fd, POLLIN, 0 }, { ui->news_fd, POLLIN, 0 } };

	for (eventfd_t unused; ui->state < state && !polled[0].revents;) {
		poll(polled, ARRAY_SIZE(polled), -1);
		eventfd_read(ui->news_fd, &unused);
	}
	return !polled[0].revents;
}

void pprof_ui_answer(struct pprof_ui *ui, const char *prefix, const char *path,
		     const struct http_request *request, struct http_response *response)
{
	WITH_LOCK(&ui->lock);
	enum pprof_state state = ui->state;

	if (state == PPROF_STARTING) {
		http_fail(response, HTTP_UNAVAILABLE, ui->why_slow);
		http_add_header(response, "Refresh", "1");
	} else if (state == PPROF_ENDED || !private_port_connect(&ui->port)) {
		http_fail(response, HTTP_BAD_GATEWAY,
			  "pprof has ended. ctprof's terminal says why.");
	} else {
		/* Without Graphviz, an older pprof's first page is an error. */
		if (!strcmp(path, "/") && !pprof_has_graphviz())
			http_redirect(response, prefix, "/ui/flamegraph");
		else
			http_relay(ui->port.client_fd, prefix, path, request, response);
		private_port_disconnect(&ui->port);
	}
}

struct pprof_site {
	struct http_entrance entrance;
	struct pprof_ui *ui;
	struct http_server *server;
};

static void pprof_site_deinit(struct pprof_site *site)
{
	http_server_free(site->server);
	pprof_ui_free(site->ui);
	http_entrance_deinit(&site->entrance);
}

static void ask_pprof(void *context, const struct http_request *request,
		      struct http_response *response)
{
	struct pprof_site *site = context;
	AUTO_FREE char *prefix = xasprintf("/%s", site->entrance.token);

	pprof_ui_answer(site->ui, prefix, request->path, request, response);
}

int pprof_serve_on(const struct pprof_input *input, const struct invitation *invitation,
		   int signal_fd, struct error *err)
{
	static const struct http_route any_path = { .handle = ask_pprof,
						    .takes_post = true,
						    .takes_delete = true };
	SCOPED(pprof_site_deinit) struct pprof_site site = { 0 };
	struct http_options options = { &any_path, &site, .entrance = &site.entrance };
	int rc = pprof_check_servable(err) ?: pprof_ui_start(input, &site.ui, err);

	http_entrance_init(&site.entrance, invitation->listener);
	rc = rc ?: http_server_start(invitation->listener, &options, &site.server, err);
	if (rc < 0)
		return rc;
	if (!pprof_has_graphviz())
		say("pprof's Graph view needs Graphviz. Its flame graph does not.");
	say("Starting pprof.");
	if (await_state(site.ui, PPROF_SERVING, signal_fd) && site.ui->state != PPROF_ENDED)
		rc = browser_invite(invitation, &site.entrance, "pprof", err);
	if (rc == 0 && await_state(site.ui, PPROF_ENDED, signal_fd)) {
		*err = site.ui->failure;
		return site.ui->rc;
	}
	signals_take(signal_fd);
	return rc;
}

int pprof_serve(const char *profile_path, int signal_fd, struct error *err)
{
	SCOPED(http_listener_deinit) struct http_listener listener = { .fd = -1 };
	struct pprof_input input = { .path = profile_path };
	struct invitation invitation = { &listener, stderr, .may_open_browser = true };
	struct http_address any_port;

	http_address_parse("0", &any_port);
	return http_listen(&any_port, &listener, err)
		       ?: pprof_serve_on(&input, &invitation, signal_fd, err);
}
