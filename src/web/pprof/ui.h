/* A running pprof, whose web UI can be reached only through a server of ours. */
#pragma once

#include "web/browser.h"
#include "web/pprof/tool.h"

struct pprof_ui;

/*
 * Starts it as the user behind sudo, and returns at once. It needs pprof_check_servable(). A thread
 * passes on what pprof says, and tells if it is slow to start.
 */
int pprof_ui_start(const struct pprof_input *input, struct pprof_ui **out, struct error *err);

/* Ends it. No request may be under way. */
void pprof_ui_free(struct pprof_ui *ui);
DEFINE_AUTO(pprof_ui_free, struct pprof_ui *)

/* Answers a request for pprof's `path`. `prefix` is where its root is in our server. */
void pprof_ui_answer(struct pprof_ui *ui, const char *prefix, const char *path,
		     const struct http_request *request, struct http_response *response);

/* These two serve nothing but pprof, behind a token, until it ends or a signal comes. */

int pprof_serve_on(const struct pprof_input *input, const struct invitation *invitation,
		   int signal_fd, struct error *err);

/* On any free port of loopback, whose address goes to stderr. */
int pprof_serve(const char *profile_path, int signal_fd, struct error *err);
