/*
 * Counts the samples for which the kernel never runs us. It reports none of them: it stops an event
 * that fires too often until the next tick, leaves out a timer's steps after a slow sample, and
 * passes over a tick while a tracing program or a bpf() call is under way on the CPU.
 */
#pragma once

#include "bpf/programs/kernel.h"
#include "bpf/shared/records.h"
#include "bpf/shared/ticks.h"

#define THROTTLED (~0ull)
#define LONGEST_TURN_NS 20000000  /* of a task that preempts a busy target */
#define LONGEST_SAMPLE_NS 1000000 /* one that takes longer had its virtual CPU preempted */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct hrtimer {
	__s64 _softexpires; /* NOLINT: the kernel's name */
};

struct hw_perf_event {
	struct hrtimer hrtimer;
	__u64 interrupts;
};

struct perf_event {
	struct hw_perf_event hw;
};

struct bpf_perf_event_data_kern {
	struct perf_event *event;
};

#pragma clang attribute pop

/* By CPU and trigger. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1); /* set at load */
	__type(key, __u32);
	__type(value, struct ticks);
} ticks SEC(".maps");

static __always_inline struct ticks *own_ticks(__u32 trigger)
{
	__u32 index = bpf_get_smp_processor_id() * MAX_STREAMS + trigger;

	return bpf_map_lookup_elem(&ticks, &index);
}

/* Whether ticks that were skipped while tasks changed are likely to be this one's. */
static __always_inline int explains_gap(const struct task_struct *task, __u64 count,
					__u64 period_ns)
{
	return count * period_ns > LONGEST_TURN_NS ||
	       (count > 1 && task->stime > task->utime + LONGEST_TURN_NS);
}

/*
 * Where tasks have changed since the last tick, a short gap most likely fell in the turn of some
 * other task, such as our own to update a table. Unless a neighbour is known to skip.
 */
static __always_inline void note_skipped(struct ticks *last, __u64 count, int is_target,
					 const struct task_struct *task, __u32 switches)
{
	__u32 id = task->pid;

	if (!count)
		return;
	if (is_target && last->task_id == id && last->task_switches == switches)
		last->skipper_id = id;
	if ((is_target && explains_gap(task, count, last->period_ns)) ||
	    (last->skipper_id && (last->skipper_id == id || last->skipper_id == last->task_id)))
		last->skipped += count;
}

/*
 * Returns at how many of its steps the timer fired without us. It also leaves steps out after a
 * tick that ends late: in a later period, or on Linux 7.3 in the second half of its own. Those
 * are lost if our sample was slow. Else the host has preempted a virtual CPU.
 */
static __always_inline __u64 count_skipped(struct ticks *last, __u64 due_ns, __u64 period_ns)
{
	__u64 missed = (due_ns - last->due_ns) / period_ns - 1;

	/* A restart of the clock leaves a longer step. */
	if (last->due_ns + (missed + 1) * period_ns != due_ns)
		missed -= missed > 0;
	if (last->ended_ns - last->due_ns < period_ns / 3)
		return missed;
	if (last->was_slow_sample)
		last->throttled_parts += missed * PARTS_PER_SAMPLE;
	return 0;
}

/* Call it last. */
static __always_inline void note_tick(void *ctx, struct task_struct *task, __u64 cookie,
				      int is_target, __u64 began_ns)
{
	struct ticks *last = own_ticks(cookie & (MAX_STREAMS - 1));
	__u64 period_ns = last ? last->period_ns : 0;

	if (!period_ns)
		return;
	if (!last->event) {
		const struct bpf_perf_event_data_kern *raw = (void *)address_as_number(ctx);

		last->event = (__u64)BPF_CORE_READ(raw, event);
	}
	const struct perf_event *event = (void *)last->event;
	__u64 due_ns = last->has_timer ? BPF_CORE_READ(event, hw.hrtimer._softexpires) : 0;
	int is_throttled = BPF_CORE_READ(event, hw.interrupts) == THROTTLED;

	__u32 switches = task->nvcsw + task->nivcsw;
	__u64 now_ns = bpf_ktime_get_ns(), since_ns = now_ns - last->ended_ns;

	if (last->is_throttled_target && since_ns > period_ns) {
		since_ns -= period_ns;
		last->throttled_parts += (since_ns < last->tick_ns ? since_ns : last->tick_ns) *
					 PARTS_PER_SAMPLE / period_ns;
	} else if (last->due_ns && due_ns > last->due_ns + period_ns) {
		note_skipped(last, count_skipped(last, due_ns, period_ns), is_target, task,
			     switches);
	}
	last->is_throttled_target = is_throttled && is_target;
	last->was_slow_sample = is_target && now_ns - began_ns > began_ns - due_ns &&
				now_ns - began_ns < LONGEST_SAMPLE_NS;
	last->due_ns = is_throttled ? 0 : due_ns;
	last->task_id = task->pid;
	last->task_switches = switches;
	last->ended_ns = now_ns;
}
