/*
 * Samples the task that wakes a target, while it is still at the place where it does so. The sample
 * of the wait comes later, and refers to this one by its time.
 */
#pragma once

#include "bpf/programs/off_cpu.h"

/* As a multiple of -F. Draws aim at half of -F, and up to twice as many wakers are taken. */
#define MAX_WAKER_RATE 3

/* The wait goes on until the thread gets a CPU, so its length is a guess, with a margin. */
static __always_inline int may_be_kept(const struct task_struct *woken, struct scratch *s,
				       __u64 now_ns)
{
	const struct wait_slot *slot = find_slot(woken->pid);
	struct wake_slot *wake = find_wake(woken->pid);

	if (!slot || !wake)
		return 0;
	/* It may be woken before it has left its CPU. */
	__u64 since_ns = slot->since_ns,
	      past_ns = since_ns && since_ns < now_ns ? now_ns - since_ns : 0;
	__u64 most_ns = 2 * (past_ns + wake->latency_ns) + MIN_THRESHOLD_NS;
	int is_drawn = most_ns > wake->draw.cutoff_ns;

	wake->woken_ns = now_ns;
	wake->sample_ns = 0;
	if ((!is_drawn && most_ns < LONG_WAIT_NS) ||
	    (selection == SELECT_CGROUP && !is_under_cgroup(woken)) ||
	    !spend_budget(&s->wait_thinning, MAX_WAKER_RATE, BURST_OF_LONG_WAITS << is_drawn,
			  now_ns))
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
