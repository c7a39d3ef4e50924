/* One round of `ctprof monitor`, on stdout. */
#pragma once

#include "fleet/watch.h"
#include "term/terminal.h"

struct monitor_round {
	const struct host_status *hosts;
	size_t host_count;
	uint64_t duration_ns;
	time_t end; /* 0 to leave it out */
};

/* It takes at most `height` lines, which may be SIZE_MAX, and no line wraps. */
void monitor_table_print(size_t height, const struct monitor_round *round);
