/* What `record` tells of a recording on stderr: while it runs, and at its end. */
#pragma once

#include "record/session.h"

/* Both do nothing unless stderr is our terminal, and the log queue is started. */
void summary_show_progress(uint64_t elapsed_ns, uint64_t duration_ns,
			   const struct recording_stats *stats);
void summary_clear_progress(void);

void summary_print(const struct recording *recording, const struct session_options *options);

/* Its last part: why a runtime's frames, or the kernel's names, are missing. */
void summary_print_problems(const struct recording *recording);
