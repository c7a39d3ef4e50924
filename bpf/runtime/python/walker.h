/* Adds a thread's Python frames to its sample. */
#pragma once

#include "bpf/walker/in_kernel.h"

#include "bpf/runtime/python/walk.h"

static long search_python_threads(__u32 turn, struct walker_loop *loop)
{
	(void)turn;
	return python_search_turn(python_walk_of(loop->state));
}

static long walk_python_frame(__u32 turn, struct walker_loop *loop)
{
	(void)turn;
	loop->state->end = python_turn(python_walk_of(loop->state), loop->scratch->words);
	return loop->state->end != WALKED_GOES_ON;
}

__noinline __u32 python_add_section(__u32 context)
{
	struct walker_loop loop;

	if (!WALKS(python) || !walker_begin(&loop, context, WALKER_python))
		return 0;
	struct python_walk *walk = python_walk_of(loop.state);

	python_start(walk, *walker_hint(loop.state));
	if (!walk->frame && walker_may_find_frames(&loop))
		bpf_loop(PYTHON_MAX_THREADS, search_python_threads, &loop, 0);
	if (walk->frame)
		*walker_hint(loop.state) = walk->thread;
	bpf_loop(MAX_FRAMES, walk_python_frame, &loop, 0);
	return walker_close_stack(loop.state, loop.scratch->words);
}
