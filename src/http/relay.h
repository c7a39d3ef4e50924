/* Passes a request on to a server behind ours, and its answer back. */
#pragma once

#include "http/message.h"

/*
 * Asks for `path`, with the request's parameters, over the connected socket `fd`. `prefix` is where
 * that server's root is in ours. It gives up when the request's client leaves.
 */
void http_relay(int fd, const char *prefix, const char *path, const struct http_request *request,
		struct http_response *response);
