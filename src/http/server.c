#include "http/server.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "base/lock.h"
#include "http/renewal.h"

#define MAX_CONNECTIONS 256
#define MAX_UNAUTHENTICATED 64
#define IDLE_TIMEOUT_S 60 /* with no byte read or written */
#define STACK_SIZE (1 << 20)
#define DEFAULT_REQUEST_SIZE ((size_t)32 << 10)
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"
#define TOKEN_PARAMETER "token"
#define BEARER "Bearer "

/*
 * The connections that have yet to show the token. There is room for only so many, and the oldest
 * makes way, so that idle or slow strangers cannot take up all of a server's connections.
 */
struct unauthenticated {
	pthread_mutex_t lock;
	int items[MAX_UNAUTHENTICATED]; /* oldest first; each is removed before it is closed */
	size_t count;
};

struct http_server {
	const struct http_listener *listener;
	struct http_options options;
	struct MHD_Daemon *daemon;
	struct unauthenticated unauthenticated;
	struct http_renewal renewal;
};

static void unauthenticated_add(struct unauthenticated *list, int fd)
{
	WITH_LOCK(&list->lock);

	if (list->count == MAX_UNAUTHENTICATED) {
		shutdown(list->items[0], SHUT_RDWR);
		vec_remove(list, 0);
	}
	list->items[list->count++] = fd;
}

static void unauthenticated_remove(struct unauthenticated *list, int fd)
{
	WITH_LOCK(&list->lock);

	for (size_t i = list->count; i-- > 0;)
		if (list->items[i] == fd)
			vec_remove(list, i);
}

static int socket_of(struct MHD_Connection *connection)
{
	return mhd.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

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

/* A cookie would not do: browsers send it to every port of the host. */
static bool has_token(struct http_server *server, struct MHD_Connection *connection)
{
	const char *in_query =
		mhd.lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, TOKEN_PARAMETER);

	if (!server->options.secrets.token)
		return true;
	AUTO_FREE char *token = server->options.secrets.token_file
					? http_renewal_token(&server->renewal)
					: xstrdup(server->options.secrets.token);

	return token &&
	       (http_token_matches(token, in_query) || has_token_in_header(token, connection));
}

static const char *path_after_token(const struct http_options *options, const char *path)
{
	const char *rest = *path ? strchr(path + 1, '/') : NULL;

	if (!options->entrance || !rest)
		return path;
	AUTO_FREE char *first = xstrndup(path + 1, rest - path - 1);

	return http_token_matches(options->secrets.token, first) ? rest : path;
}

static const struct http_route ticket_route = { .handle = http_entrance_redeem, .is_open = true };

static const struct http_route *find_route(const struct http_options *options, const char *path)
{
	const struct http_route *route = options->routes;

	if (options->entrance && !strcmp(path, HTTP_TICKET_PATH))
		return &ticket_route;
	while (route->path && !(route->is_folder ? text_starts_with(path, route->path)
						 : !strcmp(path, route->path)))
		route++;
	return route;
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
	       (route->takes_post && !strcmp(method, "POST")) ||
	       (route->takes_delete && !strcmp(method, "DELETE"));
}

static void ask_for_token(const struct http_options *options, struct http_response *response)
{
	http_add_header(response, "WWW-Authenticate", "Bearer");
	/* A browser would answer this one with a password dialog. */
	if (!options->entrance)
		http_add_header(response, "WWW-Authenticate", "Basic realm=\"ctprof\"");
	http_fail(response, HTTP_UNAUTHORIZED, options->token_hint);
}

static void dispatch(struct http_server *server, struct MHD_Connection *connection,
		     const char *path, const char *method, struct http_response *response)
{
	const struct http_options *options = &server->options;
	const char *host = mhd.lookup_connection_value(connection, MHD_HEADER_KIND, "Host");
	struct http_request request = { .path = path_after_token(options, path),
					.is_head = !strcmp(method, "HEAD"),
					.client_fd = socket_of(connection) };
	bool is_admitted = request.path != path || has_token(server, connection);

	if (is_admitted)
		unauthenticated_remove(&server->unauthenticated, request.client_fd);
	const struct http_route *route = find_route(options, request.path);

	if (options->entrance && !http_listener_is_named(server->listener, host)) {
		http_fail(response, HTTP_FORBIDDEN,
			  "This server does not go by that name. Use localhost, or its address.");
	} else if (!route->is_open && !is_admitted) {
		ask_for_token(options, response);
	} else if (!allows_method(route, method)) {
		http_add_header(response, "Allow",
				route->takes_post ? "GET, HEAD, POST" : "GET, HEAD");
		http_fail(response, HTTP_METHOD_NOT_ALLOWED,
			  "This path does not take that method.");
	} else {
		mhd.get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add_parameter,
					  &request);
		route->handle(route == &ticket_route ? options->entrance : options->context,
			      &request, response);
		vec_free(&request.parameters);
	}
}

static void response_deinit(struct http_response *response)
{
	vec_for_each(header, &response->headers)
		free(header->value);
	vec_free(&response->headers);
}

static enum MHD_Result respond(struct http_server *server, struct MHD_Connection *connection,
			       const char *path, const char *method)
{
	char *body = NULL;
	size_t size = 0;
	SCOPED(response_deinit)
	struct http_response response = { HTTP_OK, "text/plain",
					  .body = xopen_memstream(&body, &size) };

	/* The time that a handler takes is not the client's idleness. */
	mhd.set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, 0);
	dispatch(server, connection, path, method, &response);
	mhd.set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, IDLE_TIMEOUT_S);
	fclose(response.body);
	if (response.content_type)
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

static void on_connection(void *context, struct MHD_Connection *connection,
			  __attribute__((unused)) void **state,
			  enum MHD_ConnectionNotificationCode event)
{
	struct http_server *server = context;

	if (event != MHD_CONNECTION_NOTIFY_STARTED) {
		unauthenticated_remove(&server->unauthenticated, socket_of(connection));
		return;
	}
	const union MHD_ConnectionInfo *tls =
		mhd.get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);

	unauthenticated_add(&server->unauthenticated, socket_of(connection));
	if (tls && server->options.secrets.tls_cert_file)
		http_renewal_certify(&server->renewal, tls->tls_session);
}

/* Only the library's log says why it did not start. What it says of clients is of no use. */
static _Thread_local struct error *start_failure;

__attribute__((format(printf, 2, 0))) static void on_log(__attribute__((unused)) void *context,
							 const char *format, va_list arguments)
{
	if (!start_failure || *start_failure->text)
		return;
	vsnprintf(start_failure->text, sizeof(start_failure->text), format, arguments);
	start_failure->text[strcspn(start_failure->text, "\n")] = '\0';
}

static int start_daemon(struct http_server *server, struct error *err)
{
	const struct http_options *options = &server->options;
	const unsigned flags = MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_THREAD_PER_CONNECTION |
			       MHD_USE_POLL | MHD_USE_ITC | MHD_USE_ERROR_LOG |
			       (options->secrets.tls_cert ? MHD_USE_TLS : 0);
	struct MHD_OptionItem tls[] = {
		{ options->secrets.tls_cert ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0,
		  options->secrets.tls_cert },
		{ MHD_OPTION_HTTPS_MEM_KEY, 0, options->secrets.tls_key },
		{ MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES },
		{ MHD_OPTION_END, 0, NULL },
	};
	int fd = fcntl(server->listener->fd, F_DUPFD_CLOEXEC, 0); /* the library closes it */
	struct error failure = { "" };

	if (fd < 0)
		return error_from_errno(err, "cannot start the server");
	start_failure = &failure;
	server->daemon = mhd.start_daemon(
		flags, 0, NULL, NULL, on_request, server, MHD_OPTION_EXTERNAL_LOGGER, on_log, NULL,
		MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
		MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
		IDLE_TIMEOUT_S, MHD_OPTION_THREAD_STACK_SIZE, (size_t)STACK_SIZE,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT,
		options->max_request_size ?: DEFAULT_REQUEST_SIZE, MHD_OPTION_ARRAY, tls,
		MHD_OPTION_END);
	start_failure = NULL;
	if (server->daemon)
		return 0;
	return error_set(err, -EINVAL, "cannot start the server%s: %s",
			 options->secrets.tls_cert ? " with this TLS certificate and key" : "",
			 *failure.text ? failure.text : "libmicrohttpd gave no reason");
}

static int check_tls(const struct http_options *options, struct error *err)
{
	if (!options->secrets.tls_cert != !options->secrets.tls_key)
		return error_set(err, -EINVAL, "TLS needs both a certificate and its key");
	if (!options->secrets.tls_cert)
		return 0;
	if (!strstr(options->secrets.tls_cert, "CERTIFICATE-----"))
		return error_set(err, -EINVAL,
				 "the TLS certificate is not a certificate in PEM form");
	if (!strstr(options->secrets.tls_key, "PRIVATE KEY-----"))
		return error_set(err, -EINVAL, "the TLS key is not a private key in PEM form");
	if (strstr(options->secrets.tls_key, "ENCRYPTED"))
		return error_set(err, -EINVAL, "the TLS key has a passphrase. Give one without");
	return 0;
}

int http_server_start(const struct http_listener *listener, const struct http_options *options,
		      struct http_server **out, struct error *err)
{
	int rc = check_tls(options, err) ?: mhd_load(err);

	if (rc < 0)
		return rc;
	AUTO(http_server_free) struct http_server *server = xmalloc(sizeof(*server));

	*server = (struct http_server){ listener, *options,
					.unauthenticated.lock = PTHREAD_MUTEX_INITIALIZER,
					.renewal.files = &server->options.secrets };
	if (options->entrance) {
		server->options.secrets.token = options->entrance->token;
		server->options.token_hint = HTTP_TOKEN_HINT;
	}
	rc = start_daemon(server, err);
	if (rc == 0)
		*out = TAKE(server);
	return rc;
}

void http_server_free(struct http_server *server)
{
	if (!server)
		return;
	if (server->daemon)
		mhd.stop_daemon(server->daemon);
	http_renewal_deinit(&server->renewal);
	free(server);
}
