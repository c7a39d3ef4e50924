#include "http/server.h"

#include <errno.h>
#include <fcntl.h>

#include "http/library.h"
#include "http/token.h"

#define MAX_CONNECTIONS 128
#define IDLE_TIMEOUT_S 60
#define TOKEN_PARAMETER "token"
#define BEARER "Bearer "

struct http_server {
	const struct http_listener *listener;
	struct http_options options;
	struct MHD_Daemon *daemon;
	char *cookie_name; /* with the port in it, since a host's ports share their cookies */
};

static bool has_token_in_header(const char *token, struct MHD_Connection *connection)
{
	const char *header =
		mhd.lookup_connection_value(connection, MHD_HEADER_KIND, "Authorization");
	char *password = NULL;

	if (header && !strncasecmp(header, BEARER, strlen(BEARER)))
		return http_token_matches(token, header + strlen(BEARER));
	char *user = mhd.basic_auth_get_username_password(connection, &password);
	bool matches = http_token_matches(token, password);

	mhd.free(user);
	mhd.free(password);
	return matches;
}

static bool admit(const struct http_server *server, struct MHD_Connection *connection,
		  struct http_response *response)
{
	const char *token = server->options.token;

	if (!token)
		return true;
	bool is_in_query = http_token_matches(
		token,
		mhd.lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, TOKEN_PARAMETER));

	if (is_in_query && server->options.serves_browsers) {
		AUTO_FREE char *cookie = xasprintf("%s=%s; Path=/; HttpOnly; SameSite=Strict",
						   server->cookie_name, token);

		http_add_header(response, "Set-Cookie", cookie);
	}
	const char *cookie =
		mhd.lookup_connection_value(connection, MHD_COOKIE_KIND, server->cookie_name);

	return is_in_query || has_token_in_header(token, connection) ||
	       (server->options.serves_browsers && http_token_matches(token, cookie));
}

static enum MHD_Result add_parameter(void *context, __attribute__((unused)) enum MHD_ValueKind kind,
				     const char *name, const char *value)
{
	struct http_request *request = context;

	if (*name && strcmp(name, TOKEN_PARAMETER) != 0)
		vec_push(&request->parameters, (struct http_parameter){ name, value ?: "" });
	return MHD_YES;
}

static bool allows_method(const struct http_route *route, const char *method)
{
	return !strcmp(method, "GET") || !strcmp(method, "HEAD") ||
	       (route->takes_post && !strcmp(method, "POST"));
}

static void dispatch(const struct http_server *server, struct MHD_Connection *connection,
		     const char *path, const char *method, struct http_response *response)
{
	const struct http_options *options = &server->options;
	const char *host = mhd.lookup_connection_value(connection, MHD_HEADER_KIND, "Host");
	const struct http_route *route = options->routes;
	struct http_request request = { .path = path };

	while (route->path && strcmp(route->path, path) != 0)
		route++;
	if (options->serves_browsers && !http_listener_is_named(server->listener, host)) {
		http_fail(response, HTTP_FORBIDDEN,
			  "This server does not go by that name. Use localhost, or its address.");
	} else if (!route->is_open && !admit(server, connection, response)) {
		http_add_header(response, "WWW-Authenticate", "Bearer");
		http_fail(response, HTTP_UNAUTHORIZED, options->token_hint);
	} else if (!route->handle) {
		http_fail(response, HTTP_NOT_FOUND, "There is nothing at this path.");
	} else if (!allows_method(route, method)) {
		http_add_header(response, "Allow",
				route->takes_post ? "GET, HEAD, POST" : "GET, HEAD");
		http_fail(response, HTTP_METHOD_NOT_ALLOWED,
			  "This path does not take that method.");
	} else {
		mhd.get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add_parameter,
					  &request);
		route->handle(options->context, &request, response);
		vec_free(&request.parameters);
	}
}

static void response_deinit(struct http_response *response)
{
	vec_for_each(header, &response->headers)
		free(header->value);
	vec_free(&response->headers);
}

static enum MHD_Result respond(const struct http_server *server, struct MHD_Connection *connection,
			       const char *path, const char *method)
{
	char *body = NULL;
	size_t size = 0;
	SCOPED(response_deinit)
	struct http_response response = { HTTP_OK, "text/plain",
					  .body = xopen_memstream(&body, &size) };

	dispatch(server, connection, path, method, &response);
	fclose(response.body);
	http_add_header(&response, "Content-Type", response.content_type);
	http_add_header(&response, "X-Content-Type-Options", "nosniff");
	http_add_header(&response, "Cache-Control", "no-store");
	/* Or the token in an address would travel on. */
	http_add_header(&response, "Referrer-Policy", "no-referrer");
	http_add_header(&response, "Cross-Origin-Resource-Policy", "same-origin");
	struct MHD_Response *reply =
		mhd.create_response_from_buffer_with_free_callback(size, body, free);

	if (!reply) {
		free(body);
		return MHD_NO;
	}
	vec_for_each(header, &response.headers)
		mhd.add_response_header(reply, header->name, header->value);
	enum MHD_Result result = mhd.queue_response(connection, response.status, reply);

	mhd.destroy_response(reply);
	return result;
}

/* Called for the headers, for each piece of the body, and at the end. */
static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path,
				  const char *method, __attribute__((unused)) const char *version,
				  __attribute__((unused)) const char *upload, size_t *upload_size,
				  void **state)
{
	/* An answer before the end would close the connection. */
	if (*state && !*upload_size)
		return respond(server, connection, path, method);
	*state = server;
	*upload_size = 0;
	return MHD_YES;
}

int http_server_start(const struct http_listener *listener, const struct http_options *options,
		      struct http_server **out, struct error *err)
{
	const unsigned flags = MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_THREAD_PER_CONNECTION |
			       MHD_USE_POLL | MHD_USE_ITC;
	int rc = mhd_load(err);

	if (rc < 0)
		return rc;
	AUTO(http_server_free) struct http_server *server = xmalloc(sizeof(*server));
	int fd = fcntl(listener->fd, F_DUPFD_CLOEXEC, 0); /* the library closes it */

	*server = (struct http_server){ listener, *options,
					.cookie_name =
						xasprintf("ctprof-%u", listener->address.port) };
	if (fd >= 0)
		server->daemon = mhd.start_daemon(
			flags, 0, NULL, NULL, on_request, server, MHD_OPTION_LISTEN_SOCKET, fd,
			MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
			IDLE_TIMEOUT_S, MHD_OPTION_END);
	if (!server->daemon)
		return error_from_errno(err, "cannot start the server");
	*out = TAKE(server);
	return 0;
}

void http_server_free(struct http_server *server)
{
	if (server->daemon)
		mhd.stop_daemon(server->daemon);
	free(server->cookie_name);
	free(server);
}
