/* What `record` tells of a recording: while it runs, at its end, and as JSON. */
#pragma once

#include "record/session.h"

/* Both do nothing unless stderr is our terminal. */
void summary_show_progress(uint64_t elapsed_ns, uint64_t duration_ns,
			   const struct recording_stats *stats);
void summary_clear_progress(void);

void summary_print(const struct recording *recording, const struct session_options *options);

/* The caller frees it. */
char *summary_json(const struct recording *recording, const struct sampler_options *sampler);
