/* Hands what `view` has loaded, or a selection of it, to pprof's web UI. */
#pragma once

#include <pthread.h>

#include "web/dataset.h"
#include "web/pprof/ui.h"

#define OPEN_PPROFS_PATH "/pprof/"

/* Each holds a copy of its selection in memory. */
#define MAX_OPEN_PPROFS 4

/* A folder that only the user behind sudo can read. */
struct scratch {
	char *folder, *profile, *base;
};

/* Those that the viewer's page has opened. Start with the first two. */
struct open_pprofs {
	const struct datasets *datasets;
	pthread_mutex_t lock;
	uint64_t count; /* so far. A new one takes the place of the oldest. */
	struct open_pprof {
		struct scratch scratch;
		struct pprof_ui *ui;
	} list[MAX_OPEN_PPROFS];
};

/* The server must have stopped. */
void open_pprofs_deinit(struct open_pprofs *pprofs);

/* For OPEN_PPROFS_PATH and below, on a server with this token. */
void open_pprofs_answer(struct open_pprofs *pprofs, const char *token,
			const struct http_request *http, struct http_response *response);

/* Serves pprof alone, until it ends or a signal comes. */
int view_pprof_serve(const struct datasets *datasets, const struct invitation *invitation,
		     struct error *err);
