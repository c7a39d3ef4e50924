/* Turns the operands of `ctprof view`, which may be an agent's folders, into what it shows. */
#pragma once

#include "load/load.h"
#include "web/dataset.h"

/* Fills datasets that are all zeros. The first `base_count` of the paths are the base's. */
int view_load_datasets(char *const *paths, size_t count, size_t base_count,
		       struct load_options *options, struct datasets *datasets, struct error *err);
