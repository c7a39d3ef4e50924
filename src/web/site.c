#include "web/site.h"

#include <errno.h>

#include "web/answers.h"
#include "web/page.h"
#include "web/summary.h"

#define JSON_TYPE "application/json"
#define MAX_REQUEST_SIZE (1 << 20) /* for long names, and the marks of millions */

static const struct view {
	const char *path, *content_type;
	int (*answer)(const struct view_request *request, FILE *to, struct error *err);
} views[] = {
	{ "/api/flame", JSON_TYPE, answer_flame },
	{ "/api/top", JSON_TYPE, answer_top },
	{ "/api/threads", JSON_TYPE, answer_threads },
	{ "/api/heatmap", JSON_TYPE, answer_heatmap },
	{ "/profile.pb.gz", "application/octet-stream", answer_pprof },
};

static void serve_view(struct site *site, const struct view *view, const struct http_request *http,
		       struct http_response *response)
{
	SCOPED(view_request_deinit) struct view_request request = { 0 };
	struct error err;

	response->content_type = view->content_type;
	if (view_request_parse(site->datasets, &site->names, http, &request, &err) < 0) {
		http_fail(response, HTTP_BAD_REQUEST, err.text);
		return;
	}
	int rc = view->answer(&request, response->body, &err);

	/* -ENODATA is for a request about times that the profile lacks. */
	if (rc == -EINVAL || rc == -ENODATA)
		http_fail(response, HTTP_BAD_REQUEST, err.text);
	else if (rc < 0)
		http_fail(response, HTTP_SERVER_ERROR, err.text);
}

static void find_view(void *site, const struct http_request *http, struct http_response *response)
{
	for (size_t i = 0; i < ARRAY_SIZE(views); i++) {
		if (!strcmp(http->path, views[i].path)) {
			serve_view(site, &views[i], http, response);
			return;
		}
	}
	http_fail(response, HTTP_NOT_FOUND, "There is nothing at this path.");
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
	json_begin_object(&json, NULL);
	summary_write_json(site->datasets, &json);
	json_end_object(&json);
}

static void redeem_ticket(void *site, const struct http_request *http,
			  struct http_response *response)
{
	http_entrance_redeem(&((struct site *)site)->entrance, http, response);
}

static void serve_pprof(void *site, const struct http_request *http, struct http_response *response)
{
	((struct site *)site)->serve_pprof(site, http, response);
}

/* pprof asks here, without the token, about code that has no names, and gives up on a refusal. */
static void name_no_symbols(__attribute__((unused)) void *site,
			    __attribute__((unused)) const struct http_request *http,
			    __attribute__((unused)) struct http_response *response)
{
}

static const struct http_route routes[] = {
	{ .path = "/", .handle = serve_page },
	{ .path = "/api/summary", .handle = serve_summary },
	{ .path = HTTP_TICKET_PATH, .handle = redeem_ticket, .is_open = true },
	{ .path = "/symbolz", .handle = name_no_symbols, .is_open = true, .takes_post = true },
	{ SITE_PPROF_PATH, .is_folder = true, .handle = serve_pprof, .takes_post = true,
	  .takes_delete = true },
	{ .handle = find_view },
};

int site_start(struct site *site, const struct datasets *datasets,
	       const struct http_listener *listener, struct error *err)
{
	site->datasets = datasets;
	site->names = (struct name_book){ .lock = PTHREAD_MUTEX_INITIALIZER };
	http_entrance_init(&site->entrance, listener);
	struct http_options options = { routes,
					site,
					{ .token = site->entrance.token },
					HTTP_TOKEN_HINT,
					.serves_browsers = true,
					.max_request_size = MAX_REQUEST_SIZE };

	return http_server_start(listener, &options, &site->server, err);
}

void site_deinit(struct site *site)
{
	if (site->server)
		http_server_free(site->server);
	name_book_deinit(&site->names);
	http_entrance_deinit(&site->entrance);
}
