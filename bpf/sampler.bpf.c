// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Takes a sample at each perf event: filters, walks the stacks, and hands over what it cannot. */
#include "kernel_x86_64.h"
#include "select.h"
#include "walk.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#define NS_PER_MS 1000000ull

/* A stack is copied upwards from its pointer, and downwards from its top. */
#define TOP_PAGES 32
#define LEAF_PAGES (MAX_STACK_PAGES - TOP_PAGES)
#define FOREIGN_STACK_PAGES 32 /* of a fiber, whose top is unknown */
#define MAX_PAGES_TRIED 512    /* with the holes */
#define MAX_STACK_SIZE (128ull << 20)
#define USUAL_THREAD_STACK_SIZE (8ull << 20)

/* Each CPU may copy this many pages a millisecond, and save up so many. */
#define COPY_PAGES_PER_MS 32
#define COPY_PAGES_SAVED 4096

/*
 * User space starts afresh, with all registers, unless the walk got further than this. Where it
 * stopped only for want of tables, the frames so far are as good, and less is worth copying again.
 */
#define RESTART_DISTANCE (LEAF_PAGES / 2ull * STACK_PAGE_SIZE)
#define CHEAP_RESTART_DISTANCE (4ull * STACK_PAGE_SIZE)

#define WAKE_INTERVAL_NS (NS_PER_MS / 2)
#define THINNING_WINDOW_NS (50 * NS_PER_MS)

const volatile __u32 max_depth;
const volatile __u32 samples_per_window; /* of a thinned event */
const volatile __u64 ring_size;

volatile __u32 tables_epoch, is_sampling;

struct thinning {
	__u64 window_start_ns;
	__u32 seen, taken; /* in this window */
	__u32 period;
};

struct stack_copy {
	__u64 next, stop; /* page addresses */
	__u32 pages_left;
};

/* The kernel never nests perf_event programs on one CPU, so one of these each will do. */
struct scratch {
	struct walk walk; /* first, where an instruction's 16-bit offset reaches its fields */
	struct user_regs regs;
	struct stack_copy copy;
	__u64 budget_time_ns, budget_pages;
	__u64 woke_ns, unchecked_bytes;
	struct sample_record sample;
	__u64 words[MAX_FRAMES + sizeof(struct registers) / 8];
	struct stack_page_record page;
	struct thinning thinning[MAX_EVENTS];
};

/* Indexed by CPU: a per-CPU map's values may not be this large. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1); /* set at load */
	__type(key, __u32);
	__type(value, struct scratch);
} scratches SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1); /* set at load */
	__type(key, __u32);
	__type(value, struct cpu_counters);
} counters SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1); /* set at load */
	__type(key, __u32);
	__type(value, __u64);
} cells SEC(".maps");

/* By local pid. An evicted layout or lesson costs one hand-over, which restores it. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1); /* set at load */
	__type(key, __u32);
	__type(value, struct layout);
} layouts SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1); /* set at load */
	__type(key, __u64);
	__type(value, __u64);
} lessons SEC(".maps");

/* The first CPUs' ring is apart, since filling a map of maps waits for an RCU grace period. */
struct ring {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096); /* set at load */
} first_ring SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1); /* set at load */
	__type(key, __u32);
	__array(values, struct ring);
} further_rings SEC(".maps");

const volatile __u32 cpus_per_ring;

static __always_inline void *ring_of(__u32 cpu)
{
	__u32 index = cpu / cpus_per_ring;

	return index ? bpf_map_lookup_elem(&further_rings, &index) : &first_ring;
}

static __always_inline struct scratch *own_scratch(void)
{
	__u32 cpu = bpf_get_smp_processor_id();

	return bpf_map_lookup_elem(&scratches, &cpu);
}

static __always_inline struct cpu_counters *own_counters(void)
{
	__u32 cpu = bpf_get_smp_processor_id();

	return bpf_map_lookup_elem(&counters, &cpu);
}

static __always_inline const union cell *walk_cell(__u32 index)
{
	return bpf_map_lookup_elem(&cells, &index);
}

static __always_inline const struct rule *walk_lesson(__u64 key)
{
	return bpf_map_lookup_elem(&lessons, &key);
}

static __always_inline long walk_read_memory(void *to, __u32 size, __u64 address)
{
	return bpf_probe_read_user(to, size, (const void *)address);
}

__noinline int walk_find_rule(struct walk *walk)
{
	return walk ? (int)walk_search_tables(walk) : WALK_NO_ROWS;
}

struct loop {
	struct scratch *scratch;
};

static long walk_some_frames(__u32 turn, struct loop *loop)
{
	struct scratch *s = loop->scratch;

	(void)turn;
	s->walk.end = walk_turn(&s->walk, s->words);
	return s->walk.end != WALK_GOES_ON;
}

static __always_inline int layout_holds(const struct layout *layout, const struct image_id *image)
{
	return layout && !layout->stale && layout->id.epoch == tables_epoch &&
	       layout->image.start_time == image->start_time &&
	       layout->image.exec_count == image->exec_count;
}

static __always_inline void keep_leaf_only(struct scratch *s)
{
	__u64 index = s->sample.kernel_frames;

	walk_start(&s->walk, s->regs.ip, s->regs.sp, s->regs.bp, index + 1);
	if (index < MAX_FRAMES)
		s->words[index] = s->walk.frame;
}

static __always_inline enum walk_end walk_user_stack(struct scratch *s, struct task_struct *task)
{
	const struct layout *layout = bpf_map_lookup_elem(&layouts, &s->sample.pid);
	struct loop loop = { s };

	keep_leaf_only(s);
	if (is_32_bit(&s->regs))
		return WALK_32_BIT;
	/* A new thread has nothing on its stack yet, and its parent's CFI would find junk. */
	if (s->sample.kernel_frames && returns_from_clone(&s->regs) &&
	    (task->pid != task->tgid || task->vfork_done))
		return WALK_AT_ROOT;
	if (!layout_holds(layout, &s->sample.image))
		return WALK_NO_LAYOUT;
	s->walk.layout = layout->id;
	s->walk.max_count = max_depth;
	s->walk.thread_pointer = thread_pointer(task);
	walk_start(&s->walk, s->regs.ip, s->regs.sp, s->regs.bp, s->sample.kernel_frames);
	bpf_loop(MAX_USER_FRAMES, walk_some_frames, &loop, 0);
	/* User space may have reused the cells, or the map the layout's slot, under our feet. */
	if (s->walk.layout.epoch != tables_epoch || s->walk.layout.serial != layout->id.serial) {
		keep_leaf_only(s);
		return WALK_NO_LAYOUT;
	}
	s->sample.layout = s->walk.layout;
	return s->walk.end;
}

/* Returns 1 if sent, 0 for a hole, and -1 without room. A quarter of the ring is kept for samples.
 */
static __always_inline int send_page(struct scratch *s, __u64 address)
{
	void *ring = ring_of(s->sample.header.cpu);

	if (walk_read_memory(s->page.bytes, STACK_PAGE_SIZE, address))
		return 0;
	s->page.address = address;
	if (!ring || !s->budget_pages ||
	    bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > ring_size - ring_size / 4 ||
	    bpf_ringbuf_output(ring, &s->page, sizeof(s->page), BPF_RB_NO_WAKEUP)) {
		s->sample.copy_refused = 1;
		return -1;
	}
	s->budget_pages--;
	s->copy.pages_left--;
	return 1;
}

static long copy_upwards(__u32 turn, struct loop *loop)
{
	struct scratch *s = loop->scratch;

	(void)turn;
	if (s->copy.next >= s->copy.stop || !s->copy.pages_left || send_page(s, s->copy.next) < 0)
		return 1;
	s->copy.next += STACK_PAGE_SIZE;
	return 0;
}

static long copy_downwards(__u32 turn, struct loop *loop)
{
	struct scratch *s = loop->scratch;

	(void)turn;
	if (s->copy.next < s->copy.stop || send_page(s, s->copy.next) < 0)
		return 1;
	s->copy.next -= STACK_PAGE_SIZE;
	return 0;
}

static __always_inline __u64 page_of(__u64 address)
{
	return address & ~(STACK_PAGE_SIZE - 1ull);
}

static __always_inline void refill_budget(struct scratch *s)
{
	__u64 elapsed_ms = (s->sample.header.time_ns - s->budget_time_ns) / NS_PER_MS;

	s->budget_time_ns += elapsed_ms * NS_PER_MS;
	s->budget_pages += elapsed_ms * COPY_PAGES_PER_MS;
	if (s->budget_pages > COPY_PAGES_SAVED)
		s->budget_pages = COPY_PAGES_SAVED;
}

/*
 * The second part, from the top of the thread's own stack, gets user space past one frame of any
 * size, and from a signal stack back to the interrupted code.
 */
static __always_inline void copy_stack(struct scratch *s, struct task_struct *task, __u64 sp,
				       __u64 reached)
{
	__u64 main_top = task->mm->start_stack, thread_top = thread_pointer(task);
	__u64 top = task->pid == task->tgid ? main_top : thread_top;
	__u64 first = page_of(sp - RED_ZONE_SIZE);
	struct loop loop = { s };

	/* The child of a thread's fork is a main thread on that thread's stack. */
	if (top - sp > MAX_STACK_SIZE && thread_top - sp <= USUAL_THREAD_STACK_SIZE)
		top = thread_top;
	__u64 end = top;

	if (sp - task->sas_ss_sp < task->sas_ss_size)
		end = task->sas_ss_sp + task->sas_ss_size;
	else if (top - sp > MAX_STACK_SIZE)
		end = reached + (__u64)FOREIGN_STACK_PAGES * STACK_PAGE_SIZE;

	refill_budget(s);
	s->page.header = s->sample.header;
	s->page.header.kind = RECORD_STACK_PAGE;
	s->copy = (struct stack_copy){ first, end, LEAF_PAGES };
	bpf_loop(MAX_PAGES_TRIED, copy_upwards, &loop, 0);
	if (end == top && s->copy.next >= end)
		return;
	if (task->pid == task->tgid && end != top)
		top = main_top;
	s->copy = (struct stack_copy){ page_of(top), end == top ? s->copy.next : 0, TOP_PAGES };
	bpf_loop(TOP_PAGES, copy_downwards, &loop, 0);
}

__noinline int hand_over(void)
{
	struct scratch *s = own_scratch();

	if (!s)
		return 0;
	__u64 reached = s->walk.sp, distance = reached - s->regs.sp;
	__u64 limit = s->sample.end == WALK_NO_ROWS ? CHEAP_RESTART_DISTANCE : RESTART_DISTANCE;
	int restart =
		distance <= limit && distance <= ring_size / 8 && !s->walk.needs_more_than_stack;

	if (restart)
		keep_leaf_only(s);
	__u64 index = s->walk.count;

	if (index > MAX_FRAMES)
		return 0;
	struct registers *registers = (struct registers *)&s->words[index];

	store_registers(registers, &s->regs);
	if (!restart) {
		registers->value[REGISTER_IP] = s->walk.frame & FRAME_ADDRESS;
		registers->value[REGISTER_SP] = s->walk.sp;
		registers->value[REGISTER_FP] = s->walk.fp;
		registers->known = 1u << REGISTER_IP | 1u << REGISTER_SP | 1u << REGISTER_FP;
	}
	s->sample.handed_over = 1;
	copy_stack(s, bpf_get_current_task_btf(), s->walk.sp, reached);
	return 0;
}

/* Asking how full the ring is touches cache lines that other CPUs write, so it is done seldom. */
static __always_inline int should_wake(struct scratch *s, void *ring, __u64 size)
{
	s->unchecked_bytes += size;
	if (s->sample.header.time_ns - s->woke_ns < WAKE_INTERVAL_NS)
		return 0;
	if (s->sample.end >= WALK_NO_RULE)
		return 1;
	if (!s->sample.handed_over && s->unchecked_bytes < ring_size / 8 / CPUS_PER_RING)
		return 0;
	s->unchecked_bytes = 0;
	return bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > ring_size / 4;
}

__noinline int submit(void)
{
	struct scratch *s = own_scratch();
	struct cpu_counters *counts = own_counters();

	if (!s || !counts)
		return 0;
	void *ring = ring_of(s->sample.header.cpu);
	__u64 size =
		sizeof(s->sample) + 8 * ((__u64)s->sample.kernel_frames + s->sample.user_frames);
	__u64 flags = BPF_RB_NO_WAKEUP;

	if (s->sample.handed_over)
		size += sizeof(struct registers);
	if (ring && should_wake(s, ring, size)) {
		flags = BPF_RB_FORCE_WAKEUP;
		s->woke_ns = s->sample.header.time_ns;
	}
	OPAQUE(size);
	if (!ring || size > sizeof(s->sample) + sizeof(s->words) ||
	    bpf_ringbuf_output(ring, &s->sample, size, flags))
		counts->lost_ring_full++;
	return 0;
}

/*
 * Software events fire at each occurrence, and one in `period` is kept, at random, with that
 * weight. The period is chosen before the draw, so totals are unbiased, and exact at low rates.
 * perf's own frequency mode would charge a target with other tasks' occurrences. Returns the
 * weight, or 0 to skip.
 */
static __always_inline __u32 thin_out(struct thinning *t, __u64 now_ns)
{
	__u64 age_ns = now_ns - t->window_start_ns;

	if (age_ns >= THINNING_WINDOW_NS) {
		__u32 recent = age_ns < 2 * THINNING_WINDOW_NS ? t->seen : 0;

		*t = (struct thinning){ now_ns, .period = recent / samples_per_window + 1 };
	}
	__u32 weight = t->period;

	t->seen++;
	if (bpf_get_prandom_u32() % weight)
		return 0;
	if (++t->taken % samples_per_window == 0)
		t->period *= 2;
	return weight;
}

static __always_inline int has_user_stack(struct task_struct *task, int in_user_mode)
{
	return in_user_mode || (task->mm && !(task->flags & (PF_KTHREAD | PF_EXITING)) &&
				!BPF_CORE_READ_BITFIELD_PROBED(task, in_execve));
}

static __always_inline void take_kernel_stack(struct bpf_perf_event_data *context,
					      struct scratch *s)
{
	long size = bpf_get_stack(context, s->words, 8 * MAX_KERNEL_FRAMES, 0);

	s->sample.kernel_frames = size > 0 ? (__u64)size / 8 : 0;
}

static __always_inline void take_user_stack(struct scratch *s, struct task_struct *task)
{
	bpf_probe_read_kernel(&s->regs, sizeof(s->regs), (const void *)bpf_task_pt_regs(task));
	/* io_uring's workers belong to a process, but never run its code. */
	if (!s->regs.ip && !s->regs.sp)
		return;
	if (s->sample.kernel_frames >= max_depth) {
		s->sample.end = WALK_TOO_DEEP;
		return;
	}
	s->sample.code_pages = task->mm->exec_vm;
	s->sample.on_own_stack =
		task->pid == task->tgid
			? task->mm->start_stack - s->regs.sp <= MAX_STACK_SIZE
			: thread_pointer(task) - s->regs.sp <= USUAL_THREAD_STACK_SIZE;
	s->sample.end = walk_user_stack(s, task);
	if (s->sample.end >= WALK_COMPLEX_RULE)
		hand_over();
	s->sample.user_frames = s->walk.count - s->sample.kernel_frames;
}

SEC("perf_event")
int take_sample(struct bpf_perf_event_data *context)
{
	struct task_struct *task = bpf_get_current_task_btf(), *leader = task->group_leader;

	if (!is_sampling || !is_selected(task))
		return 0;
	__u32 pid = local_id(leader), tid = local_id(task);
	struct scratch *s = own_scratch();

	if (!pid || !s)
		return 0;
	__u64 cookie = bpf_get_attach_cookie(context), event = cookie & (MAX_EVENTS - 1);
	__u64 now_ns = bpf_ktime_get_ns(), weight = context->sample_period;

	if (cookie & COOKIE_THIN_OUT) {
		weight = thin_out(&s->thinning[event], now_ns);
		if (!weight)
			return 0;
	}
	s->sample = (struct sample_record){
		.header = { RECORD_SAMPLE, bpf_get_smp_processor_id(), now_ns },
		.pid = pid,
		.tid = tid,
		.image = { leader->start_time, task->self_exec_id },
		.weight = weight,
		.event = event,
		.end = WALK_NO_USER_STACK,
	};
	__builtin_memcpy(s->sample.process_name, leader->comm, COMM_SIZE);
	__builtin_memcpy(s->sample.thread_name, task->comm, COMM_SIZE);

	int in_user_mode = interrupted_user_mode(context);

	if (!in_user_mode)
		take_kernel_stack(context, s);
	if (has_user_stack(task, in_user_mode))
		take_user_stack(s, task);
	submit();
	return 0;
}

/* Run once by user space, in its own context. */
SEC("raw_tp")
int locate_self(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();

	(void)context;
	own_level = BPF_CORE_READ(task, thread_pid, level);
	const struct upid *upid = upid_at(task, own_level);

	own_namespace = (__u64)BPF_CORE_READ(upid, ns);
	own_exec_count = task->self_exec_id;
	return 0;
}

/* A forked child has its parent's code, so even its first sample need not be handed over. */
static __always_inline void inherit_layout(const struct task_struct *parent,
					   const struct task_struct *child)
{
	struct image_id image = { parent->group_leader->start_time, parent->self_exec_id };
	__u32 pid = local_id(parent->group_leader);
	const struct layout *layout = bpf_map_lookup_elem(&layouts, &pid);

	if (!layout_holds(layout, &image))
		return;
	struct layout copy = *layout;

	copy.image.start_time = child->start_time;
	pid = local_id(child);
	bpf_map_update_elem(&layouts, &pid, &copy, BPF_ANY);
}

SEC("tp_btf/sched_process_fork")
int follow_fork(const __u64 *arguments)
{
	const struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
	struct cpu_counters *counts = own_counters();

	if (child->pid == child->tgid)
		inherit_layout(parent, child);
	if (!follows_tasks())
		return 0;
	forget_earlier_task(child);
	if (selection == SELECT_PROCESSES && child->pid != child->tgid)
		return 0;
	if (is_target_or_descendant(parent) && follow(child) && counts)
		__sync_fetch_and_add(&counts->unfollowed_tasks, 1);
	return 0;
}

/* A thread that calls exec takes over its leader's id. */
SEC("tp_btf/sched_process_exec")
int follow_exec(const __u64 *arguments)
{
	const struct task_struct *task = (void *)arguments[0];
	__u32 old_id = arguments[1];

	if (old_id != (__u32)task->pid && bpf_map_delete_elem(&followed, &old_id) == 0)
		follow(task);
	return 0;
}

SEC("tp_btf/sched_process_free")
int unfollow(const __u64 *arguments)
{
	const struct task_struct *task = (void *)arguments[0];
	__u32 id = task->pid;
	const __u64 *start_time = bpf_map_lookup_elem(&followed, &id);

	if (start_time && *start_time == task->start_time)
		bpf_map_delete_elem(&followed, &id);
	return 0;
}

/*
 * Unmapping sends no record, and the next library is likely to land where the last one was. This
 * runs when the kernel picks that place. If the amount of code has changed by then, the layout is
 * given up before it can mislead, and samples are handed over until there is a new one.
 */
SEC("tp_btf/vm_unmapped_area")
int notice_unmapping(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 pid = local_id(task->group_leader);
	struct layout *layout = bpf_map_lookup_elem(&layouts, &pid);

	(void)context;
	if (layout && layout->code_pages != task->mm->exec_vm)
		layout->stale = 1;
	return 0;
}
