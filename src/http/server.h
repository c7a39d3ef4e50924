/* An HTTP server that only gives things out: it takes no uploads. */
#pragma once

#include "http/entrance.h"
#include "http/secrets.h"

/* Each connection has a thread with 1 MiB of stack. Handlers run side by side, for any time. */
typedef void http_handler(void *context, const struct http_request *request,
			  struct http_response *response);

struct http_route {
	const char *path; /* NULL takes any path, and ends a table */
	http_handler *handle;
	bool is_folder;	 /* it also takes the paths that start with `path` */
	bool is_open;	 /* it needs no token */
	bool takes_post; /* besides GET and HEAD; the body is dropped */
	bool takes_delete;
};

/* What these point to must outlive the server. */
struct http_options {
	const struct http_route *routes;
	void *context;

	struct http_secrets secrets;
	const char *token_hint; /* what a client without the token is told */

	/*
	 * For pages, in place of those two. Host must name us, and a refusal brings up no password
	 * dialog. The token may also be the path's first part, where relative links keep it. Routes
	 * do not see it.
	 */
	struct http_entrance *entrance;

	size_t max_request_size; /* of the address and the headers; 0 for 32 KiB */
};

struct http_server;

/* Serves from threads of its own, until it is freed. The listener must outlive it. */
int http_server_start(const struct http_listener *listener, const struct http_options *options,
		      struct http_server **out, struct error *err);

/* Waits for the handlers that are running. */
void http_server_free(struct http_server *server);
DEFINE_AUTO(http_server_free, struct http_server *)
