/* The files of an agent's folder: one pprof file for each window, named by its host and start. */
#pragma once

#include "base/moment.h"
#include "base/vec.h"

#define WINDOW_NAME_FORM "HOST-YYYYMMDDTHHMMSSZ.pb.gz"

struct window_file {
	char *name, *host;
	int64_t start_ns; /* rounded down to the second */
};

typedef VEC(struct window_file) window_files;

void window_file_deinit(struct window_file *file);
void window_files_deinit(window_files *files);

/*
 * When the clock is set back, a second comes twice. A `repeat` above 0 then gives another name,
 * with .N after the Z. The caller frees it.
 */
char *window_file_name(const char *host, int64_t start_ns, unsigned repeat);

/* Returns false, and leaves nothing to free, for any other name. Hidden files are no windows. */
bool window_file_parse(const char *name, struct window_file *file);

/* Those that are regular files and not planted (see folder.h), earliest first. */
int window_files_list(const char *folder, window_files *files, struct error *err);

/* A sentence on when they begin and end. */
void window_files_describe(const window_files *files, struct error *sentence);

/* Keeps those that may overlap a range. Only its contents tell when a window ends. */
void window_files_narrow(window_files *files, struct clock_range range);
