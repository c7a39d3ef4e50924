/* Downloads files by build id, through libdebuginfod, in a child that runs as the caller. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct debuginfod {
	char *urls;
	int cancel_fd;	      /* once it is readable, we stop waiting; -1 for none */
	struct error problem; /* the first; its text is empty if there was none */

	int pid, socket_fd; /* of the child, once it is needed */
	bool has_given_up;
};

/* `urls` is NULL for those of DEBUGINFOD_URLS or /etc/debuginfod. Fails if there are none. */
int debuginfod_init(struct debuginfod *client, const char *urls, struct error *err);
void debuginfod_deinit(struct debuginfod *client);

enum debuginfod_file {
	DEBUGINFOD_DEBUG_FILE = 'd',
	DEBUGINFOD_EXECUTABLE = 'e',
};

/* Returns a descriptor or -1. The caller has to verify the file. */
int debuginfod_fetch(struct debuginfod *client, enum debuginfod_file kind, const char *build_id);
