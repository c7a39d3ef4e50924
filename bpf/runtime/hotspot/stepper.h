/* Takes the native walk through one frame in the code cache. */
#pragma once

#include "bpf/walker/stepping.h"

#include "bpf/runtime/hotspot/step.h"

static __always_inline long hotspot_read_stack(struct hotspot_walk *walk, __u64 *to, __u32 size,
					       __u64 address)
{
	return walker_read(&walk->base, to, size, address);
}

__noinline enum walk_end hotspot_step(__u32 context)
{
	struct walker_loop loop;

	if (!WALKS(hotspot) || !walker_find_scratch(&loop, context))
		return WALK_COMPLEX_RULE;
	struct hotspot_walk *walk = WALKER_OWN(loop.state, struct hotspot_walk);
	struct scratch *s = loop.scratch;

	if (stepper_is_at_first(&loop))
		hotspot_start(walk);
	walk->callee_kind = stepper_follows_own(&loop) ? walk->note.key & HOTSPOT_KIND_MASK : 0;
	/* Under a signal's frame the other registers are lost, and user space has them. */
	if (s->walk.frame & FRAME_EXACT) {
		if (!stepper_is_at_leaf(s))
			return WALK_COMPLEX_RULE;
		store_registers(&walk->registers, &s->regs);
	} else {
		walk->registers.value[HOTSPOT_BYTECODE_REGISTER] = 0;
	}
	walk->frame = s->walk.frame;
	walk->sp = s->walk.sp;
	walk->fp = s->walk.fp;
	enum hotspot_outcome outcome = hotspot_step_frame(walk);

	if (outcome == HOTSPOT_IN_DOUBT)
		return WALK_COMPLEX_RULE;
	stepper_note(&loop, walk->note,
		     walker_mix(walk->note.key & ~HOTSPOT_KIND_MASK, walk->note.flags));
	if (outcome == HOTSPOT_AT_BARRIER)
		return WALK_STOPPED;
	stepper_move(s, walk->frame, walk->sp, walk->fp);
	return WALK_GOES_ON;
}
