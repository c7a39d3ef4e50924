/*
 * Finds the interrupt or the device node on whose behalf kernel code runs. It knows no devices:
 * user space looks the numbers up, so those that appear during a run need no update here.
 */
#pragma once

#include "bpf/shared/architecture.h"
#include KERNEL_FACTS

#define MEMO_SLOT_BITS 13
#define MEMO_VALUE_BITS 45
#define MEMO_VALUE_MASK ((1ull << MEMO_VALUE_BITS) - 1)

/* A hint passes through this many work items at most. Longer chains are no longer about its device.
 */
#define MAX_WORK_HOPS 3

/* Set, and the programs here attached, once the host has an accelerator. */
volatile __u32 gathers_hints;

/* The interrupt whose handler runs, plus one. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} handlers SEC(".maps");

/*
 * Memos: values by key, each in one word with a hash of its key. They need no lock, allocation or
 * clean-up, which suits hooks that run in the scheduler and in interrupts. A collision loses a
 * hint, and gives no wrong one.
 */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1 << MEMO_SLOT_BITS);
	__type(key, __u32);
	__type(value, __u64);
} memos SEC(".maps");

/* Keys are the address of a queued work item, or one of these with a thread's id. */
#define MEMO_WORKER (1ull << 32)
#define MEMO_FAULT (2ull << 32)

static __always_inline volatile __u64 *memo_slot(__u64 key, __u64 *tag)
{
	__u64 hash = (key ^ key >> 29) * 0x9e3779b97f4a7c15ull;
	__u32 index = hash >> (64 - MEMO_SLOT_BITS);

	*tag = (hash << MEMO_SLOT_BITS) & ~MEMO_VALUE_MASK;
	return bpf_map_lookup_elem(&memos, &index);
}

static __always_inline __u64 memo_get(__u64 key)
{
	__u64 tag;
	volatile __u64 *slot = memo_slot(key, &tag);
	__u64 word = slot ? *slot : 0;

	return (word & ~MEMO_VALUE_MASK) == tag ? word & MEMO_VALUE_MASK : 0;
}

/* A value of 0 erases. */
static __always_inline void memo_put(__u64 key, __u64 value)
{
	__u64 tag;
	volatile __u64 *slot = memo_slot(key, &tag);

	if (slot && (value || (*slot & ~MEMO_VALUE_MASK) == tag))
		*slot = value ? tag | (value & MEMO_VALUE_MASK) : 0;
}

static __always_inline __u64 pack_hint(struct device_hint hint)
{
	return hint.kind ? (__u64)hint.work_hops << 40 | (__u64)hint.kind << 32 | hint.number : 0;
}

static __always_inline struct device_hint unpack_hint(__u64 packed)
{
	return (struct device_hint){ .number = packed,
				     .kind = packed >> 32,
				     .work_hops = packed >> 40 };
}

static __always_inline int is_kernel_thread(const struct task_struct *task)
{
	return (task->flags & PF_KTHREAD) != 0;
}

/* Interrupts of kernel code, soft ones too, run on a stack of the CPU's. */
static __always_inline int is_on_task_stack(struct task_struct *task, __u64 sp)
{
	return sp >= (__u64)BPF_CORE_READ(task, stack) &&
	       sp < address_as_number((const void *)bpf_task_pt_regs(task));
}

static __always_inline __u32 *own_handler(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&handlers, &zero);
}

static __always_inline int hint_of_handler(struct device_hint *hint)
{
	const __u32 *handler = own_handler();

	if (!handler || !*handler)
		return 0;
	*hint = (struct device_hint){ .number = *handler - 1, .kind = HINT_IRQ };
	return 1;
}

static __always_inline struct device_hint hint_of_file(const struct file *file, enum hint_kind kind)
{
	const struct inode *inode = BPF_CORE_READ(file, f_inode);

	if ((BPF_CORE_READ(inode, i_mode) & S_IFMT) != S_IFCHR)
		return (struct device_hint){ 0 };
	return (struct device_hint){ .number = BPF_CORE_READ(inode, i_rdev), .kind = kind };
}

static long take_mapped_file(struct task_struct *task, struct vm_area_struct *vma,
			     struct device_hint *hint)
{
	(void)task;
	*hint = hint_of_file(vma->vm_file, HINT_FAULT);
	return 0;
}

static __always_inline struct device_hint hint_of_call(struct task_struct *task,
						       const struct user_regs *regs)
{
	__u32 fd = 0;
	enum hint_kind kind = call_in_flight(task, regs, &fd);

	if (!kind)
		return (struct device_hint){ 0 };
	const struct fdtable *table = task->files->fdt;
	const struct file *file = NULL;

	if (fd < table->max_fds)
		bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + fd);
	return hint_of_file(file, kind);
}

/* Why a task entered the kernel. Only its frames can tell a fault from a later interrupt. */
static __always_inline struct device_hint hint_of_entry(struct task_struct *task,
							const struct user_regs *regs)
{
	struct device_hint hint = { 0 };

	if (entered_by_call(regs))
		return hint_of_call(task, regs);
	__u64 page = memo_get(MEMO_FAULT | (__u32)task->pid);

	if (page)
		bpf_find_vma(task, page << 12, take_mapped_file, &hint, 0);
	return hint;
}

/* An interrupt's threads are named irq/N-..., and a worker has the hint of its work item. */
static __always_inline struct device_hint hint_of_kernel_thread(struct task_struct *task)
{
	char name[COMM_SIZE];
	__u32 irq = 0;

	__builtin_memcpy(name, task->comm, COMM_SIZE);
	if (task->flags & PF_WQ_WORKER)
		return unpack_hint(memo_get(MEMO_WORKER | (__u32)task->pid));
	if (name[0] != 'i' || name[1] != 'r' || name[2] != 'q' || name[3] != '/')
		return (struct device_hint){ 0 };
#pragma unroll
	for (int i = 4; i < 12; i++) {
		if (name[i] == '-' && i > 4)
			return (struct device_hint){ .number = irq, .kind = HINT_IRQ };
		if (name[i] < '0' || name[i] > '9')
			break;
		irq = 10 * irq + (name[i] - '0');
	}
	return (struct device_hint){ 0 };
}

/* NULL unless the task is a worker that runs a work item. */
static __always_inline const char *workqueue_name(struct task_struct *task)
{
	if (!(task->flags & PF_WQ_WORKER) || !bpf_core_field_exists(task->worker_private))
		return NULL;
	const struct kthread *thread = task->worker_private;
	const struct worker *worker = BPF_CORE_READ(thread, data);
	const struct workqueue_struct *queue = BPF_CORE_READ(worker, current_pwq, wq);

	return queue ? (const char *)queue + bpf_core_field_offset(queue->name) : NULL;
}

/* `sp` is any address on the current stack. */
static __always_inline struct device_hint hint_of_current(__u64 sp)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct device_hint hint = { 0 };
	struct user_regs regs;

	if (hint_of_handler(&hint) || !is_on_task_stack(task, sp))
		return hint;
	if (is_kernel_thread(task))
		return hint_of_kernel_thread(task);
	bpf_probe_read_kernel(&regs, sizeof(regs), (const void *)bpf_task_pt_regs(task));
	return regs.ip && entered_by_call(&regs) ? hint_of_call(task, &regs) : hint;
}

SEC("raw_tp/irq_handler_exit")
int leave_handler(void *ctx)
{
	__u32 *handler = own_handler();

	(void)ctx;
	if (handler)
		*handler = 0;
	return 0;
}

SEC("raw_tp/irq_handler_entry")
int enter_handler(const __u64 *arguments)
{
	__u32 *handler = own_handler();

	if (handler)
		*handler = (__u32)arguments[0] + 1;
	return 0;
}

SEC("raw_tp/workqueue_execute_end")
int end_work(void *ctx)
{
	(void)ctx;
	memo_put(MEMO_WORKER | (__u32)bpf_get_current_pid_tgid(), 0);
	return 0;
}

/* From here on the item may be queued again, or freed, so its hint moves to the worker. */
SEC("raw_tp/workqueue_execute_start")
int start_work(const __u64 *arguments)
{
	__u64 packed = memo_get(arguments[0]);

	memo_put(arguments[0], 0);
	memo_put(MEMO_WORKER | (__u32)bpf_get_current_pid_tgid(), packed);
	return 0;
}

SEC("raw_tp/workqueue_queue_work")
int queue_work(const __u64 *arguments)
{
	struct device_hint hint = hint_of_current(address_as_number(arguments));

	memo_put(arguments[2], ++hint.work_hops <= MAX_WORK_HOPS ? pack_hint(hint) : 0);
	return 0;
}

SEC(FAULT_HOOK)
int note_fault(const __u64 *arguments)
{
	memo_put(MEMO_FAULT | (__u32)bpf_get_current_pid_tgid(),
		 arguments[FAULT_ADDRESS_INDEX] >> 12);
	return 0;
}
