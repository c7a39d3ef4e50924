/* Turns the operands of `ctprof view`, which may be an agent's folders, into what it shows. */
#pragma once

#include "cli/load_options.h"
#include "web/subject.h"

/* Fills a subject that is all zeros with what passes `filter`. */
int view_load(char *const *paths, size_t count, struct load_options *options,
	      const struct filter *filter, struct subject *subject, struct error *err);
