/* The JSON of `record --stats`. Scripts depend on its keys. */
#pragma once

#include "record/session.h"

/* The caller frees it. */
char *record_stats_json(const struct recording *recording, const struct sampler_options *sampler);
