#include "web/site.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <unistd.h>

#include "http/server.h"
#include "os/signals.h"
#include "web/answers.h"
#include "web/page.h"
#include "web/panel/answers.h"
#include "web/pprof/view.h"
#include "web/summary.h"

#define JSON_TYPE "application/json"
#define MAX_REQUEST_SIZE (1 << 20) /* for long names, and the marks of millions */
#define KEPT_MEMORY (32 << 20)

struct site {
	const struct datasets *datasets;
	struct name_book names;
	struct http_entrance entrance;
	struct open_pprofs pprofs;
	struct http_server *server;
};

static const struct view {
	const char *path, *content_type;
	int (*answer)(const struct view_request *request, FILE *to, struct error *err);
} views[] = {
	{ "/api/flame", JSON_TYPE, answer_flame },
	{ "/api/top", JSON_TYPE, answer_top },
	{ "/api/threads", JSON_TYPE, answer_threads },
	{ "/api/heatmap", JSON_TYPE, answer_heatmap },
	{ "/api/busy", JSON_TYPE, answer_busy },
	{ "/api/waits", JSON_TYPE, answer_waits },
	{ "/api/callers", JSON_TYPE, answer_callers },
	{ "/api/source", JSON_TYPE, answer_source },
	{ "/api/instructions", JSON_TYPE, answer_instructions },
	{ "/profile.pb.gz", "application/octet-stream", answer_pprof },
	/* As an image, its script would run with the page's origin. */
	{ "/flame.svg", "application/octet-stream", answer_svg },
	{ 0 },
};

static void serve_view(void *context, const struct http_request *http,
		       struct http_response *response)
{
	SCOPED(view_request_deinit) struct view_request request = { 0 };
	const struct view *view = views;
	struct site *site = context;
	struct error err;

	while (view->path && strcmp(http->path, view->path) != 0)
		view++;
	if (!view->path)
		return http_fail(response, HTTP_NOT_FOUND, "There is nothing at this path.");
	response->content_type = view->content_type;
	if (view_request_parse(site->datasets, &site->names, http, &request, &err) < 0)
		return http_fail(response, HTTP_BAD_REQUEST, err.text);
	int rc = view->answer(&request, response->body, &err);

	/* -ENODATA is for a request about times that the profile lacks. */
	if (rc == -EINVAL || rc == -ENODATA)
		http_fail(response, HTTP_BAD_REQUEST, err.text);
	else if (rc < 0)
		http_fail(response, HTTP_SERVER_ERROR, err.text);
}

static void serve_page(__attribute__((unused)) void *site,
		       __attribute__((unused)) const struct http_request *http,
		       struct http_response *response)
{
	AUTO_FREE char *policy = page_write_served(response->body);

	response->content_type = "text/html; charset=utf-8";
	http_add_header(response, "Content-Security-Policy", policy);
}

static void serve_summary(void *context, __attribute__((unused)) const struct http_request *http,
			  struct http_response *response)
{
	const struct site *site = context;
	SCOPED(json_deinit) struct json json;

	response->content_type = JSON_TYPE;
	json_init(&json, response->body, false);
	summary_write_json(site->datasets, NULL, &json);
}

static void serve_pprof(void *context, const struct http_request *http,
			struct http_response *response)
{
	struct site *site = context;

	open_pprofs_answer(&site->pprofs, site->entrance.token, http, response);
}

/* pprof asks here, without the token, about code that has no names, and gives up on a refusal. */
static void serve_no_symbols(__attribute__((unused)) void *site,
			     __attribute__((unused)) const struct http_request *http,
			     __attribute__((unused)) struct http_response *response)
{
}

static const struct http_route routes[] = {
	{ .path = "/", .handle = serve_page },
	{ .path = "/api/summary", .handle = serve_summary },
	{ .path = "/symbolz", .handle = serve_no_symbols, .is_open = true, .takes_post = true },
	{ OPEN_PPROFS_PATH, .is_folder = true, .handle = serve_pprof, .takes_post = true,
	  .takes_delete = true },
	{ .handle = serve_view },
};

static void end_now(__attribute__((unused)) int number)
{
	_exit(EXIT_SUCCESS);
}

/*
 * Stopping the server waits for the answers that are under way. Unlike in os/signals.h, nothing is
 * left to be written, so a second signal may end the process at once, and successfully.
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

static void site_deinit(struct site *site)
{
	http_server_free(site->server);
	open_pprofs_deinit(&site->pprofs);
	name_book_deinit(&site->names);
	http_entrance_deinit(&site->entrance);
}

int site_serve(const struct datasets *datasets, const struct invitation *invitation,
	       struct error *err)
{
	/* A redraw takes tens of megabytes. Fresh pages for them would cost a fifth of its time. */
	mallopt(M_MMAP_THRESHOLD, KEPT_MEMORY);
	mallopt(M_TRIM_THRESHOLD, KEPT_MEMORY);
	/* First, so that the server's threads leave the signals to us. */
	AUTO_CLOSE int signal_fd = signals_catch(err);
	SCOPED(site_deinit)
	struct site site = { datasets, .names.lock = PTHREAD_MUTEX_INITIALIZER,
			     .pprofs = { datasets, .lock = PTHREAD_MUTEX_INITIALIZER } };
	struct http_options options = { routes, &site, .entrance = &site.entrance,
					.max_request_size = MAX_REQUEST_SIZE };

	if (signal_fd < 0)
		return signal_fd;
	http_entrance_init(&site.entrance, invitation->listener);
	int rc = http_server_start(invitation->listener, &options, &site.server, err);

	rc = rc ?: browser_invite(invitation, &site.entrance, datasets->main.title, err);
	if (rc < 0)
		return rc;
	signals_await(signal_fd);
	end_at_next_signal();
	return 0;
}
