/* An agent's files, HOST-YYYYMMDDTHHMMSSZ.pb.gz, as one timeline. */
#pragma once

#include "cli/load.h"
#include "web/subject.h"

/* Whether there is a folder among the paths, or they are several files with such names. */
bool view_are_windows(char *const *paths, size_t count);

/*
 * Merges them into `loaded`, and adds the windows to the subject. A folder's other files are
 * ignored. One of its windows that cannot be read is left out, with a note.
 */
int view_load_windows(char *const *paths, size_t count, struct load_options *options,
		      struct subject *subject, struct loaded *loaded, struct error *err);
