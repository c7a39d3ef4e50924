/* Hands what `view` has loaded, or a selection of it, to pprof's web UI. */
#pragma once

#include <pthread.h>

#include "web/pprof/ui.h"
#include "web/site.h"

/* Each holds a copy of its selection in memory. */
#define MAX_OPEN_PPROFS 4

/* A folder that only the user behind sudo can read. */
struct scratch {
	char *folder, *profile, *base;
};

/* Those that the viewer's page has opened. Start with the lock. */
struct open_pprofs {
	pthread_mutex_t lock;
	uint64_t count; /* so far. A new one takes the place of the oldest. */
	struct open_pprof {
		struct scratch scratch;
		struct pprof_ui *ui;
	} list[MAX_OPEN_PPROFS];
};

/* The site must have stopped. */
void open_pprofs_deinit(struct open_pprofs *pprofs);

/* The site's `serve_pprof`, whose `pprofs` are these. */
void open_pprofs_answer(void *context, const struct http_request *request,
			struct http_response *response);

/* Serves pprof alone, until it ends or a signal comes. */
int view_pprof_serve(const struct datasets *datasets, const struct invitation *invitation,
		     struct error *err);
