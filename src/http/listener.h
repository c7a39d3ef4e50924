/* A listening socket, and the names by which a request may ask for it. */
#pragma once

#include <netdb.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct http_address {
	char host[NI_MAXHOST];
	uint16_t port; /* 0 for any that is free */
};

/* PORT, :PORT, HOST, HOST:PORT or [IPV6]:PORT. Without a host, it is loopback. */
bool http_address_parse(const char *text, struct http_address *address);

/* Start with { .fd = -1 }. */
struct http_listener {
	int fd;
	struct http_address address; /* as a client should give it */
	bool is_loopback;
};

int http_listen(const struct http_address *address, struct http_listener *listener,
		struct error *err);
void http_listener_deinit(struct http_listener *listener);

/* http://HOST:PORT. The caller frees it. */
char *http_listener_url(const struct http_listener *listener);

/*
 * Whether a Host header means us, and not a web site whose name was pointed at our address. The
 * port does not count, since a tunnel changes it.
 */
bool http_listener_is_named(const struct http_listener *listener, const char *header);
