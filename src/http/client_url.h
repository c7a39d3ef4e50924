/* An http or https URL, taken apart as libcurl will when it is asked for. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct http_url {
	char *text; /* without credentials or fragment: the form for requests and messages */
	char *user, *password; /* decoded; both NULL, or neither */
	bool is_tls;
	bool is_loopback; /* localhost, 127.0.0.0/8 or ::1. No name is looked up. */
	bool has_port;
};

/* The error does not repeat `text`, which may hold a password. It loads libcurl. */
int http_url_parse(const char *text, struct http_url *url, struct error *err);
void http_url_deinit(struct http_url *url);

/* Percent-encodes a value for a query. The caller frees it. */
char *http_url_escape(const char *text);
