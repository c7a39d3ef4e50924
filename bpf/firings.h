/* What the BPF program and user space exchange on the firings of the perf events. */
#pragma once

#include <linux/types.h>

#define PARTS_PER_SAMPLE 1024

/* Of one trigger on one CPU. User space sets the first group before the event starts. */
struct firings {
	__u32 period_ns; /* 0 for an event that is never throttled */
	__u32 tick_ns;
	__u32 has_timer, is_throttled_target;
	__u64 due_ns; /* of the last firing; 0 if there is none to go by */

	__u64 event; /* the kernel's address of it; 0 until its first firing */

	__u64 ended_ns;
	__u32 task_id, task_switches;
	__u32 skipper_id; /* the last target that had a firing skipped while it kept the CPU */
	__u32 unused;
	__u64 throttled_parts, skipped;
	__u64 padding[7]; /* to whole cache lines */
};
_Static_assert(sizeof(struct firings) == 128, "shared with BPF");
