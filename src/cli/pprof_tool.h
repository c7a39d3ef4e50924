/* Finds the user's pprof, and starts its web UI or says how to. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Fails, with how to get one, if there is no pprof. */
int pprof_check_installed(struct error *err);

bool pprof_has_graphviz(void);

/* Prints the command line. `sample_type` is NULL for the default one. */
void pprof_print_command(const char *profile_path, const char *sample_type);

/* Runs it, as the user behind sudo, until it ends or a signal ends it. `base_path` may be NULL. */
int pprof_serve(const char *profile_path, const char *base_path, int signal_fd, struct error *err);
