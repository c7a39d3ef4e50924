/* A running pprof, whose web UI can be reached only through a server of ours. */
#pragma once

#include "http/message.h"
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

enum pprof_state {
	PPROF_STARTING,
	PPROF_SERVING,
	PPROF_ENDED,
};

/* Waits until it has reached `state`. Returns false if `stop_fd` became readable first. */
bool pprof_ui_await(struct pprof_ui *ui, enum pprof_state state, int stop_fd);

bool pprof_ui_has_ended(const struct pprof_ui *ui);

/* Once it has ended: fails if pprof did. */
int pprof_ui_result(const struct pprof_ui *ui, struct error *err);

/* Answers a request for pprof's `path`. `prefix` is where its root is in our server. */
void pprof_ui_answer(struct pprof_ui *ui, const char *prefix, const char *path,
		     const struct http_request *request, struct http_response *response);
