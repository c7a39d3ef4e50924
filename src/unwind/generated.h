/* Tells whether a step by the frame pointer is right for a frame: see bpf/follow/follow.h. */
#pragma once

#include "unwind/unwinder.h"

enum frame_state {
	FRAME_IS_MADE,
	FRAME_IS_ABSENT, /* and the caller was found */
	FRAME_IS_IN_DOUBT,
	FRAME_IS_ROOT,
};

/* For FRAME_IS_ABSENT, it turns the frame's registers into its caller's. */
enum frame_state generated_frame_state(const struct address_space *space,
				       const struct stack_copy *stack, uint64_t frame,
				       uint64_t signature_bits, struct registers *registers);
