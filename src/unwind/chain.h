/*
 * Checks a chain of frame pointers that perf has followed. Where a function has no frame, the frame
 * pointer is still that of a caller, and the chain passes over that caller without a sign.
 */
#pragma once

#include "unwind/unwinder.h"

/* Whether the next address in a chain is a frame's own return address. */
enum chain_step {
	CHAIN_STEP_SOUND,
	CHAIN_STEP_IN_DOUBT,
	CHAIN_STEP_SKIPS,
	CHAIN_STEP_SKIPS_LINK, /* and the return address is in the link register */
};

enum chain_step chain_step_from(struct code_place place, bool is_exact);

/*
 * The rest is for a function that has saved the frame pointer beside its return address. Each
 * architecture implements it.
 */

/* Whether its prologue has pointed the frame pointer there, before this address. */
bool code_sets_frame_pointer(const struct object *object, uint64_t function, uint64_t elf_vaddr);

/* Whether it is about to set the frame pointer here, or has just restored its caller's. */
bool code_is_at_edge_of_frame(const struct object *object, uint64_t elf_vaddr);
