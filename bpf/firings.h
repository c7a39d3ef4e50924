/* What the BPF program and user space exchange on the firings of the perf events. */
#pragma once

#include <linux/types.h>

#define PARTS_PER_SAMPLE 1024

/* Of one trigger on one CPU. User space sets the first row before the event starts. */
struct firings {
	__u64 period_ns; /* 0 for an event that is never throttled */
	__u64 tick_ns;
	__u32 has_timer, is_throttled_target;
	__u64 due_ns; /* of the last firing; 0 if there is none to go by */

	__u64 ended_ns;
	__u64 throttled_parts, skipped;
	__u64 unused;
};
_Static_assert(sizeof(struct firings) == 64, "shared with BPF");
