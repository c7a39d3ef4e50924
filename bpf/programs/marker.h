/*
 * Takes the stack of a thread that makes a *marker*: a prctl() with an option that the kernel does
 * not know. Only one of the three hooks is attached. The thread may be preempted in it, but stays
 * on its CPU, where the kernel skips the program for any other thread meanwhile.
 */
#pragma once

#include "bpf/programs/sample.h"
#include "src/shim/marker.h"

/* Any process can make markers, and must not fill the ring that others' samples share. */
#define MARKER_INTERVAL_NS (NS_PER_MS / 10)
#define BURST_OF_MARKERS 1000

static __always_inline int take_marker(int option, __u64 id)
{
	if (option != MARKER_OPTION || !is_sampling)
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 context = context_count - 1;
	struct scratch *s = own_scratch(context);
	__u64 now_ns = bpf_ktime_get_ns();

	if (!s || !is_selected(task) || !local_id(task->group_leader) ||
	    s->markers_until_ns > now_ns + BURST_OF_MARKERS * MARKER_INTERVAL_NS)
		return 0;
	s->markers_until_ns =
		(s->markers_until_ns > now_ns ? s->markers_until_ns : now_ns) + MARKER_INTERVAL_NS;
	begin_sample(&s->sample, task, context, now_ns);
	s->sample.weight = id;
	s->sample.stream = MARKER_STREAM;
	finish_sample(context, read_user_regs(&s->regs, task));
	return 0;
}

SEC("raw_tp/task_prctl_unknown")
int marker_by_tp(const __u64 *arguments)
{
	return take_marker((int)arguments[0], arguments[1]);
}

SEC("fentry/security_task_prctl")
int marker_by_fentry(const __u64 *arguments)
{
	return take_marker((int)arguments[0], arguments[1]);
}

/* This one slows every system call of the host. */
SEC("raw_tp/sys_enter")
int marker_by_syscall(const __u64 *arguments)
{
	const struct user_regs *regs = (const void *)arguments[0];
	__u64 option = 0, id = 0;

	if (arguments[1] != SYSCALL_PRCTL)
		return 0;
	bpf_probe_read_kernel(&option, sizeof(option), &regs->FIRST_ARGUMENT);
	bpf_probe_read_kernel(&id, sizeof(id), &regs->SECOND_ARGUMENT);
	return take_marker((int)option, id);
}
