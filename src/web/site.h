/* The viewer's server: the page, and the answers to its requests. */
#pragma once

#include "http/entrance.h"
#include "http/server.h"
#include "web/dataset.h"
#include "web/search.h"

#define SITE_PPROF_PATH "/pprof/"

/* Start with the first two, and zeros. It must not move while it runs. */
struct site {
	http_handler *serve_pprof; /* for SITE_PPROF_PATH and below; it gets the site */
	void *pprofs;

	const struct datasets *datasets;
	struct http_server *server;
	struct name_book names;
	struct http_entrance entrance;
};

/* The datasets and the listener must outlive it. */
int site_start(struct site *site, const struct datasets *datasets,
	       const struct http_listener *listener, struct error *err);
void site_deinit(struct site *site);
