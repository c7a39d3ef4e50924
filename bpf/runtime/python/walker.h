/* Adds a thread's Python frames to its sample. */
#pragma once

#include "bpf/programs/runtime_state.h"

/* Global functions are verified once each, and on their own: even if nothing calls them. */
#define PYTHON_GLOBAL __noinline
#define PYTHON_MAY_WALK(walk) (WALKS(python) && (walk))
#include "bpf/runtime/python/walk.h"

#define PYTHON_THREAD_CACHE_SIZE 256
#define PYTHON_BYTES_PER_SAMPLE (128 << 10) /* of descriptions */

struct python_scratch {
	struct python_walk walk;
	__u64 threads[PYTHON_THREAD_CACHE_SIZE]; /* their states, by thread id */
};

/* Indexed like `scratches`. */
ARRAY_MAP(python_scratches, struct python_scratch);

static __always_inline long python_read(struct python_walk *walk, void *to, __u32 size,
					__u64 address)
{
	(void)walk;
	return walk_read_memory(to, size, address);
}

/* The process may soon be gone, and only it has what could not be read. */
static __always_inline long python_send(struct python_walk *walk, __u64 size)
{
	return send_runtime_record(&walk->record.start, size,
				   sizeof(walk->record) + sizeof(walk->contents),
				   !walk->record.code.minor_version);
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

	walk->seed = python_mix(python_mix(walker_seeds[WALKER_python], sample->pid),
				sample->image.start_time + sample->image.exec_count);
	walk->time_ns = sample->header.time_ns;
	walk->bytes_left = PYTHON_BYTES_PER_SAMPLE;
	walk->record.start = (struct runtime_record){ sample->header, sample->pid, sample->tid,
						      .walker = WALKER_python };
	walk->record.start.header.kind = RECORD_RUNTIME;
	walk->thread_pointer = thread_pointer(bpf_get_current_task_btf());
	python_start(walk, *cached);
	if (!walk->frame && may_run_python(loop))
		bpf_loop(PYTHON_MAX_THREADS, search_threads, loop, 0);
	if (walk->frame)
		*cached = walk->thread;
}

__noinline __u32 python_add_section(__u32 context)
{
	if (!WALKS(python))
		return 0;
	__u32 index = bpf_get_smp_processor_id() * context_count + context;
	struct python_scratch *own = bpf_map_lookup_elem(&python_scratches, &index);
	struct scratch *s = own_scratch(context);

	if (!own || !s)
		return 0;
	const struct runtime_process *process = runtime_of(s->sample.pid);
	struct python_walk *walk = &own->walk;
	struct python_loop loop = { s, walk };
	__u64 start = first_section(&s->sample) + 1;

	OPAQUE(start);
	if (!process || process->walker != WALKER_python ||
	    start > SECTION_END - PYTHON_STACK_WORDS)
		return 0;
	walk->process = *(const struct python_process *)process->facts;
	find_python_thread(own, &loop);
	python_make_room(walk, start, SECTION_END, max_depth);
	bpf_loop(MAX_FRAMES, walk_python_frame, &loop, 0);
	struct python_stack *stack = (struct python_stack *)&s->words[start];

	*stack = python_stack_of(walk, start);
	return python_stack_size(stack);
}
