/* The viewer's server: the page, and the answers to its questions. */
#pragma once

#include <stdatomic.h>

#include "http/server.h"
#include "web/search.h"
#include "web/subject.h"

/* All zeros is one that is not running. It must not move while it runs. */
struct site {
	const struct subjects *subjects;
	struct http_server *server;
	struct name_book names;
	char *token, *ticket;
	atomic_bool is_ticket_spent;

	char *url; /* of the page, with the token */
	/* Leads there once. It is for a browser's command line, which all users can read. */
	char *ticket_url;
};

/* The subjects and the listener must outlive it. */
int site_start(struct site *site, const struct subjects *subjects,
	       const struct http_listener *listener, struct error *err);
void site_deinit(struct site *site);
