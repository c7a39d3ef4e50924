/*
 * For a runtime whose frames are on the native stack, in code that no table describes. Its
 * *stepper* takes the native walk through each frame in the process's stepped range, and leaves a
 * struct walked_frame for it. Those wait high in the sample's words until the walk has ended.
 */
#pragma once

#include "bpf/walker/in_kernel.h"

/* So many frames show that the first step was right, and user space need not start afresh. */
#define STEPS_TO_TRUST 4

#define FIRST_NOTE (STEPPED_WORDS + WALKED_STACK_WORDS)
_Static_assert(FIRST_NOTE + 2ull * MAX_STEPPED_FRAMES <= SECTION_END, "each frame has a note");

static __always_inline int stepper_is_at_first(const struct walker_loop *loop)
{
	return loop->state->count == FIRST_NOTE;
}

static __always_inline int stepper_is_at_leaf(const struct scratch *s)
{
	return s->walk.count == s->sample.kernel_frames + 1u;
}

/* Whether the frame before was the stepper's too. */
static __always_inline int stepper_follows_own(const struct walker_loop *loop)
{
	return loop->scratch->stepped.last_count + 1 == loop->scratch->walk.count;
}

/*
 * User space reads what the note stands for from the process, so it must come soon for any that it
 * has not seen. `identity` tells those apart.
 */
static __always_inline void stepper_note(const struct walker_loop *loop, struct walked_frame note,
					 __u64 identity)
{
	struct walker_state *state = loop->state;
	struct scratch *s = loop->scratch;
	__u64 key = walker_mix(identity, s->sample.pid);
	__u64 *seen = &state->described[key & (WALKER_DESCRIBED_COUNT - 1)];

	s->stepped.has_news |= *seen ^ key;
	*seen = key;
	s->stepped.last_count = s->walk.count;
	walker_emit(state, s->words, note.key, note.place, note.flags);
	s->walk.needs_more_than_stack |=
		mask_if_at_most(FIRST_NOTE + 2ull * STEPS_TO_TRUST, state->count);
}

static __always_inline void stepper_move(struct scratch *s, __u64 frame, __u64 sp, __u64 fp)
{
	s->walk.frame = frame;
	s->walk.sp = sp;
	s->walk.fp = fp;
	s->walk.link = 0;
}

/* Before the native walk. */
__noinline int stepper_open(__u32 context)
{
	struct walker_loop loop;

	if (!walkers || !walker_find_scratch(&loop, context) ||
	    !walker_prepare(context, loop.scratch->walker))
		return 0;
	walker_make_room(loop.state, STEPPED_WORDS, SECTION_END, MAX_STEPPED_FRAMES);
	loop.scratch->stepped = (struct stepped_range){ loop.state->process.stepped_start,
							loop.state->process.stepped_size,
							.last_count = MAX_FRAMES };
	return 0;
}

/* Does the work of NAME_add_section(). */
static __always_inline __u32 stepper_close(__u32 context)
{
	struct walker_loop loop;

	if (!walker_find_scratch(&loop, context) || !loop.scratch->stepped.size)
		return 0;
	__u64 *words = loop.scratch->words;
	__u64 size = walker_close_stack(loop.state, words);
	__u64 first = first_section(&loop.scratch->sample) + 1;

	OPAQUE(size);
	OPAQUE(first);
	if (first > STEPPED_WORDS || size > 8 * (SECTION_END - STEPPED_WORDS))
		return 0;
	bpf_probe_read_kernel(&words[first], size, &words[STEPPED_WORDS]);
	return size;
}
