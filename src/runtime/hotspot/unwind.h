/* The steps through the code cache in user space, on a copy of the stack. */
#pragma once

#include "bpf/runtime/hotspot/state.h"
#include "unwind/unwinder.h"

/*
 * Takes the step, and leaves the frame's note in `walk`. `follows_own` says that the last call was
 * for the frame before.
 */
void hotspot_unwind(struct hotspot_walk *walk, struct frame_step *step, bool follows_own);
