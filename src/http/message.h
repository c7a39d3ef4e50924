/* Requests and responses, as a handler sees them. */
#pragma once

#include "base/text.h"

enum http_status {
	HTTP_OK = 200,
	HTTP_SEE_OTHER = 303,
	HTTP_BAD_REQUEST = 400,
	HTTP_UNAUTHORIZED = 401,
	HTTP_FORBIDDEN = 403,
	HTTP_NOT_FOUND = 404,
	HTTP_METHOD_NOT_ALLOWED = 405,
	HTTP_REQUEST_TIMEOUT = 408,
	HTTP_TOO_MANY_REQUESTS = 429,
	HTTP_SERVER_ERROR = 500,
	HTTP_BAD_GATEWAY = 502,
	HTTP_UNAVAILABLE = 503,
};

struct http_parameter {
	const char *name, *value; /* decoded; a missing value is "" */
};

struct http_request {
	const char *path;
	VEC(struct http_parameter) parameters; /* in their order, without the token */
	bool is_head;			       /* the body will not be sent */
	/* Only to poll for POLLRDHUP, which comes when the client leaves or the server stops. */
	int client_fd;
};

struct http_header {
	const char *name;
	char *value;
};

/* It starts as an empty 200. */
struct http_response {
	enum http_status status;
	const char *content_type; /* NULL if it is among the headers */
	VEC(struct http_header) headers;
	FILE *body;
};

/* The value of the first one with this name, or NULL. */
const char *http_parameter(const struct http_request *request, const char *name);

/* `name` must outlive the response. */
void http_add_header(struct http_response *response, const char *name, const char *value);

/* Sends the client to `path` below `prefix`. */
void http_redirect(struct http_response *response, const char *prefix, const char *path);

/* Puts a line of text, which pprof too will show, in place of the body. */
void http_fail(struct http_response *response, enum http_status status, const char *text);
