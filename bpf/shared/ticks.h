/* What the BPF program and user space exchange on the ticks of the perf events. */
#pragma once

#include <linux/types.h>

#define PARTS_PER_SAMPLE 1024

/* The trigger that may rest. CPU time is always sampled, and comes first. */
#define CLOCK_TRIGGER 0

enum rest_state {
	REST_NONE,
	REST_ALLOWED, /* by the program, which takes that back if a target comes */
	REST_TAKEN,   /* user space has stopped the event */
	REST_ENDING,  /* a target has come, and user space must start it again */
};

/* See rest.h. */
struct rest {
	__u32 state;	  /* enum rest_state */
	__u32 vain_ticks; /* in a row, that found no target */
	__u32 patience;	  /* how many of them allow a rest; 0 for never */
	__u32 unused;
	/* The targets' time on the CPU while the rest is ending, and when the present one came. */
	__u64 unseen_ns, unseen_since_ns;
};

/* Of one trigger on one CPU. User space sets the first group before the event starts. */
struct ticks {
	__u32 period_ns; /* 0 for an event that is never throttled */
	__u32 tick_ns;
	__u32 has_timer, is_throttled_target;
	__u64 due_ns; /* of the last tick; 0 if there is none to go by */

	__u64 event; /* the kernel's address of it; 0 until its first tick */

	__u64 ended_ns;
	__u32 task_id, task_switches;
	__u32 skipper_id;      /* the last target that had a tick skipped while it kept the CPU */
	__u32 was_slow_sample; /* it took longer than the timer was late */
	__u64 throttled_parts, skipped;
	struct rest rest;
	__u64 padding[3]; /* to whole cache lines */
};
_Static_assert(sizeof(struct ticks) == 128, "shared with BPF");
