/*
 * Samples the task that wakes a target, while it is still at the place where it does so. The sample
 * of the wait comes later, and refers to this one by its time.
 */
#pragma once

#include "bpf/programs/off_cpu.h"

/* As a multiple of -F. Draws aim at half of -F, and up to twice as many wakers are taken. */
#define MAX_WAKER_RATE 3
#define BURST_OF_GUESSES 64

/*
 * The wait goes on until the thread gets a CPU, so its length is a guess. The likelier it is to be
 * kept, the more of the budget its waker may have. Returns that as a burst, or 0 for none.
 */
static __always_inline __u64 burst_for(const struct wake_slot *wake, __u64 past_ns)
{
	__u64 likely_ns = 2 * (past_ns + wake->latency_ns) + MIN_THRESHOLD_NS;

	if (likely_ns > wake->draw.cutoff_ns)
		return 2 * BURST_OF_LONG_WAITS;
	if (likely_ns >= LONG_WAIT_NS)
		return BURST_OF_LONG_WAITS;
	return likely_ns + wake->worst_ns > wake->draw.cutoff_ns ? BURST_OF_GUESSES : 0;
}

static __always_inline int may_be_kept(const struct task_struct *woken, struct scratch *s,
				       __u64 now_ns)
{
	const struct wait_slot *slot = find_slot(woken->pid);
	struct wake_slot *wake = find_wake(woken->pid);

	if (!slot || !wake)
		return 0;
	/* It may be woken before it has left its CPU. */
	__u64 since_ns = slot->since_ns;
	__u64 burst = burst_for(wake, since_ns && since_ns < now_ns ? now_ns - since_ns : 0);

	wake->woken_ns = now_ns;
	wake->sample_ns = 0;
	if (!burst || (selection == SELECT_CGROUP && !is_under_cgroup(woken)) ||
	    !spend_budget(&s->wait_thinning, MAX_WAKER_RATE, burst, now_ns))
		return 0;
	wake->sample_ns = now_ns;
	return 1;
}

/*
 * Interrupts are off here, unless a task wakes itself. Whether this is in an interrupt, which only
 * borrows the current task, is for user space to tell from the frames.
 */
SEC("tp_btf/sched_waking")
int sample_waker(const __u64 *arguments)
{
	const struct task_struct *woken = (void *)arguments[0];

	if (!is_sampling || !find_slot(woken->pid))
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	struct scratch *s = own_scratch(CONTEXT_WAKER);
	__u64 now_ns = bpf_ktime_get_ns();

	if (!s || task->pid == woken->pid || !may_be_kept(woken, s, now_ns))
		return 0;
	begin_sample(&s->sample, task, CONTEXT_WAKER, now_ns);
	s->sample.weight = local_id(woken);
	s->sample.stream = WAKER_STREAM;
	int has_regs = add_kernel_side((void *)arguments, s, task, 0);

	finish_sample(CONTEXT_WAKER, has_regs && s->sample.pid && is_selected(task));
	return 0;
}
