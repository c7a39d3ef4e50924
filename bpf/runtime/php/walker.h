/* Adds a thread's PHP frames to its sample. */
#pragma once

#include "bpf/walker/in_kernel.h"

#include "bpf/runtime/php/walk.h"

static long php_walk_frame(__u32 turn, struct walker_loop *loop)
{
	(void)turn;
	loop->state->end = php_turn(php_walk_of(loop->state), (void *)loop->scratch->words);
	return loop->state->end != WALKED_GOES_ON;
}

static __always_inline __u64 php_opline_register(const struct user_regs *regs)
{
#ifdef HAS_LINK_REGISTER
	return regs->x[PHP_OPLINE_REGISTER];
#else
	return regs->r15;
#endif
}

__noinline __u32 php_add_section(__u32 context)
{
	struct walker_loop loop;

	if (!WALKS(php) || !walker_begin(&loop, context, WALKER_php))
		return 0;
	php_start(php_walk_of(loop.state), php_opline_register(&loop.scratch->regs));
	bpf_loop(PHP_MAX_TURNS, php_walk_frame, &loop, 0);
	return walker_close_stack(loop.state, loop.scratch->words);
}
