/* Adds a thread's Python frames to its sample. */
#pragma once

#include "bpf/programs/user_stack.h"
#include "bpf/runtime/python/walk.h"

#define PYTHON_THREAD_CACHE_SIZE 256
#define PYTHON_BYTES_PER_SAMPLE (128 << 10) /* of descriptions */

const volatile __u32 walks_python;

/*
 * Secret, so that no process can choose its keys. A new one has all code described again. It is 0
 * until there is an interpreter.
 */
volatile __u64 python_seed;

struct python_scratch {
	struct python_walk walk;
	__u64 threads[PYTHON_THREAD_CACHE_SIZE]; /* their states, by thread id */
};

/* Indexed like `scratches`. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1); /* set at load */
	__type(key, __u32);
	__type(value, struct python_scratch);
} python_scratches SEC(".maps");

/* By local pid. User space notices a sample that lacks its entry, or had an outdated one. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1); /* set at load */
	__type(key, __u32);
	__type(value, struct python_process);
} interpreters SEC(".maps");

static __always_inline long python_read(struct python_walk *walk, void *to, __u32 size,
					__u64 address)
{
	(void)walk;
	return walk_read_memory(to, size, address);
}

/* As with stack copies, a quarter of the ring is kept for samples. */
static __always_inline long python_send(struct python_walk *walk, __u64 size)
{
	void *ring = ring_of(walk->record.header.cpu);

	OPAQUE(size);
	if (!ring || size > sizeof(walk->record) + sizeof(walk->contents) ||
	    bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > ring_size - ring_size / 4)
		return -1;
	/* The process may soon be gone, and only it has what could not be read. */
	return bpf_ringbuf_output(ring, &walk->record, size,
				  walk->record.code.minor_version ? BPF_RB_NO_WAKEUP
								  : BPF_RB_FORCE_WAKEUP);
}

__noinline __u64 python_hash_text(struct python_walk *walk, __u64 start, __u64 size)
{
	return walk ? python_hash_text_inline(walk, start, size) : 0;
}

__noinline __u64 python_hash_more(struct python_walk *walk, __u64 done)
{
	return walk ? python_hash_more_inline(walk, done) : 0;
}

__noinline int python_find_text(struct python_walk *walk, __u64 address, int is_bytes)
{
	return walk && python_find_text_inline(walk, address, is_bytes);
}

__noinline int python_describe(struct python_walk *walk)
{
	return walk && python_describe_inline(walk);
}

__noinline __u64 python_code_key(struct python_walk *walk, __u64 address)
{
	return walk ? python_code_key_inline(walk, address) : 0;
}

static __always_inline const struct python_process *interpreter_of(__u32 pid)
{
	return walks_python && python_seed ? bpf_map_lookup_elem(&interpreters, &pid) : NULL;
}

/* So that a forked worker's first sample has its Python frames. */
static __always_inline void inherit_interpreter(__u32 parent_pid, __u32 pid)
{
	const struct python_process *process = interpreter_of(parent_pid);

	if (!process)
		return;
	struct python_process copy = *process;

	bpf_map_update_elem(&interpreters, &pid, &copy, BPF_ANY);
}

struct python_loop {
	struct scratch *scratch;
	struct python_walk *walk;
};

static long look_for_interpreter(__u32 turn, struct python_loop *loop)
{
	const struct python_process *process = &loop->walk->process;
	__u64 index = (__u64)loop->scratch->sample.kernel_frames + turn;

	OPAQUE(index);
	return index < MAX_FRAMES &&
	       (loop->scratch->words[index] & FRAME_ADDRESS) - process->text_start <
		       process->text_end - process->text_start;
}

/* Spares the threads of native libraries the search for a state that they do not have. */
static __always_inline int may_run_python(struct python_loop *loop)
{
	const struct sample_record *sample = &loop->scratch->sample;

	return sample->end != WALK_AT_ROOT ||
	       bpf_loop(sample->user_frames, look_for_interpreter, loop, 0) < sample->user_frames;
}

static long search_threads(__u32 turn, struct python_loop *loop)
{
	(void)turn;
	return python_search_turn(loop->walk);
}

static long walk_python_frame(__u32 turn, struct python_loop *loop)
{
	(void)turn;
	loop->walk->end = python_turn(loop->walk, loop->scratch->words);
	return loop->walk->end != PYTHON_GOES_ON;
}

static __always_inline void find_python_thread(struct python_scratch *own, struct python_loop *loop)
{
	const struct sample_record *sample = &loop->scratch->sample;
	__u64 *cached = &own->threads[sample->tid & (PYTHON_THREAD_CACHE_SIZE - 1)];
	struct python_walk *walk = &own->walk;

	walk->seed = python_mix(python_mix(python_seed, sample->pid),
				sample->image.start_time + sample->image.exec_count);
	walk->time_ns = sample->header.time_ns;
	walk->bytes_left = PYTHON_BYTES_PER_SAMPLE;
	walk->record.header = sample->header;
	walk->record.header.kind = RECORD_PYTHON_CODE;
	walk->record.pid = sample->pid;
	walk->record.tid = sample->tid;
	walk->thread_pointer = thread_pointer(bpf_get_current_task_btf());
	python_start(walk, *cached);
	if (!walk->frame && may_run_python(loop))
		bpf_loop(PYTHON_MAX_THREADS, search_threads, loop, 0);
	if (walk->frame)
		*cached = walk->thread;
}

/* The native walk has noted them, unless it is handed over from the leaf. */
static __always_inline __u32 count_stack_pointers(const struct sample_record *sample)
{
	__u32 room = MAX_STACK_POINTERS - sample->kernel_frames;
	__u32 count = sample->user_frames - sample->handed_over;

	return !sample->layout.serial ? 0 : count < room ? count : room;
}

/* Puts a struct python_stack after the user frames. Returns its size. */
static __always_inline __u64 add_python_stack(struct scratch *s, __u32 context)
{
	__u32 index = bpf_get_smp_processor_id() * context_count + context;
	struct python_scratch *own = bpf_map_lookup_elem(&python_scratches, &index);

	if (!own)
		return 0;
	const struct python_process *process = interpreter_of(s->sample.pid);
	struct python_walk *walk = &own->walk;
	struct python_loop loop = { s, walk };
	__u64 pointers = count_stack_pointers(&s->sample), first = s->sample.kernel_frames;
	__u64 start = first + s->sample.user_frames +
		      (s->sample.handed_over ? sizeof(struct registers) / 8 : 0);
	__u64 room = MAX_FRAMES - MAX_STACK_POINTERS / 2;

	OPAQUE(start);
	if (!process || start > room - PYTHON_STACK_WORDS)
		return 0;
	walk->process = *process;
	find_python_thread(own, &loop);
	python_make_room(walk, start, room, max_depth);
	bpf_loop(MAX_FRAMES, walk_python_frame, &loop, 0);
	struct python_stack *stack = (struct python_stack *)&s->words[start];
	__u64 end = walk->count;

	OPAQUE(end);
	OPAQUE(first);
	OPAQUE(pointers);
	if (end > room || first > MAX_KERNEL_FRAMES || pointers > MAX_STACK_POINTERS)
		return 0;
	*stack = python_stack_of(walk, start);
	stack->pointer_count = pointers;
	bpf_probe_read_kernel(&s->words[end], 4 * pointers, &s->walk.stack_pointers[first]);
	s->sample.has_python = 1;
	return python_stack_size(stack);
}
