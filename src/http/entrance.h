/* How a browser gets into a server: by a random token, or by a ticket that leads to it. */
#pragma once

#include <stdatomic.h>

#include "http/listener.h"
#include "http/message.h"

#define HTTP_TICKET_PATH "/open"
#define HTTP_TOKEN_HINT "Open the address that ctprof printed, with its token."

/* All zeros is an empty one. */
struct http_entrance {
	char *token, *ticket;
	atomic_bool is_ticket_spent;

	char *url; /* of the page, with the token */
	/* For a browser's command line, which all users can read. It works once, for us alone. */
	char *ticket_url;
};

void http_entrance_init(struct http_entrance *entrance, const struct http_listener *listener);
void http_entrance_deinit(struct http_entrance *entrance);

/* The handler for HTTP_TICKET_PATH. Its context is the entrance. */
void http_entrance_redeem(void *context, const struct http_request *request,
			  struct http_response *response);
