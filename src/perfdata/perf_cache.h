/* Folders in the layout of perf's cache, which `perf archive` has too. */
#pragma once

#include "base/text.h"

/* Where perf keeps the files that it has seen. The caller frees it. */
char *perf_cache_folder(void);

/* Appends the paths at which a file may lie. `folder` may be NULL. */
void perf_cache_candidates(const char *folder, const char *build_id, text_list *paths);

/* The symbols of a kernel, to free; or NULL. `folder` may be NULL. */
char *perf_cache_read_kallsyms(const char *folder, const char *build_id);
