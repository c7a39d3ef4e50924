/*
 * Lets the clock rest on a CPU where no target runs, which spares other tasks its interrupts and
 * lets an idle CPU sleep. Only user space can stop and start a perf event, so this asks it to.
 *
 * The start comes some microseconds after the target. To keep that rare, a CPU that a target
 * comes back to waits twice as long before it rests again.
 */
#pragma once

#include "bpf/programs/missed.h"
#include "bpf/programs/select.h"
#include "bpf/programs/state.h"

static __always_inline struct rest *own_rest(void)
{
	struct ticks *clock = own_ticks(CLOCK_TRIGGER);

	return clock ? &clock->rest : NULL;
}

/* For each tick of the clock. */
static __always_inline void consider_rest(int is_target)
{
	struct rest *rest = own_rest();

	if (!rest || !rest->patience || rest->state != REST_NONE)
		return;
	if (is_target || samples_kernel_threads)
		rest->vain_ticks = 0;
	else if (++rest->vain_ticks == rest->patience)
		rest->state = REST_ALLOWED;
}

static __always_inline void wake_user_space(void)
{
	void *ring = ring_of(bpf_get_smp_processor_id());
	void *nothing = ring ? bpf_ringbuf_reserve(ring, 8, 0) : NULL;

	if (nothing)
		bpf_ringbuf_discard(nothing, BPF_RB_FORCE_WAKEUP);
}

/* Our own child counts from before its exec, which makes it a target without a switch. */
static __always_inline int needs_clock(const struct task_struct *task)
{
	return task->pid &&
	       (samples_kernel_threads || is_target_or_descendant(task, BEFORE_EXEC_TOO));
}

SEC("tp_btf/sched_switch")
int end_rest(const __u64 *arguments)
{
	struct rest *rest = own_rest();

	if (!rest || rest->state == REST_NONE)
		return 0;
	int is_needed = needs_clock((const struct task_struct *)arguments[2]);

	if (rest->state != REST_ENDING) {
		if (!is_needed)
			return 0;
		rest->vain_ticks = 0;
		rest->patience *= 2;
		if (__sync_val_compare_and_swap(&rest->state, REST_ALLOWED, REST_NONE) !=
		    REST_TAKEN)
			return 0;
		rest->unseen_ns = rest->unseen_since_ns = 0;
		rest->state = REST_ENDING;
		wake_user_space();
	}
	__u64 now_ns = bpf_ktime_get_ns();

	if (rest->unseen_since_ns)
		rest->unseen_ns += now_ns - rest->unseen_since_ns;
	rest->unseen_since_ns = is_needed ? now_ns : 0;
	return 0;
}
