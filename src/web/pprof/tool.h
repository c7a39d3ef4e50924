/* Finds the user's pprof, and starts its web UI or says how to. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Only the path is needed. */
struct pprof_input {
	const char *path, *base_path, *sample_type;
	bool is_base_scaled; /* else pprof compares shares */
};

/* Fails, with how to get one, if there is no pprof. */
int pprof_check_installed(struct error *err);

/* The same, and also if its web UI cannot be kept from other users here. */
int pprof_check_servable(struct error *err);

bool pprof_has_graphviz(void);

/* For its web UI on `address`, without a browser. NULL leaves both to pprof. */
void pprof_build_command(const struct pprof_input *input, const char *address, text_list *words);

/* Prints the command line. `sample_type` is NULL for the default one. */
void pprof_print_command(const char *profile_path, const char *sample_type);
