/* Walks a copied stack with full CFI. */
#pragma once

#include "unwind/info.h"
#include "unwind/machine.h"
#include "unwind/stack_end.h"

/* A return address of 0 is how fibers mark their start. On a thread's stack it is an error. */
static inline enum stack_end stack_end_at_zero(const struct stack_copy *stack)
{
	return stack->is_threads_own ? STACK_BAD_RETURN : STACK_WHOLE;
}

struct code_place {
	enum {
		PLACE_UNMAPPED,
		PLACE_UNREADABLE,
		PLACE_ANONYMOUS,
		PLACE_OBJECT,
	} kind;
	struct unwind_info *info; /* with elf_vaddr, for PLACE_OBJECT */
	uint64_t elf_vaddr;
	struct rule code_rule; /* for PLACE_ANONYMOUS, if its runtime has one */
};

/* A runtime's step from a frame in code whose `code_rule` is RULE_COMPLEX. */
struct frame_step {
	const struct stack_copy *stack;
	size_t index; /* among the user frames */

	/* These become the caller's. Where there is none, the frame is 0 and `end` says why. */
	uint64_t frame;
	struct registers registers;
	enum stack_end end;
};

/* The process around the stack. */
struct address_space {
	struct code_place (*locate)(void *context, uint64_t runtime_addr);
	/* Passes on to BPF each rule that was found without CFI and gave a plausible caller. */
	void (*override)(void *context, uint64_t frame, struct rule rule);
	void *context;
	/* Sets the index. Returns false if no runtime takes the step. */
	bool (*step)(void *context, struct frame_step *step);
	/* Reads generated code, as it is now. It may be NULL. */
	bool (*read_code)(void *context, uint64_t runtime_addr, void *to, size_t size);
	bool leaves_gaps; /* where generated code may have no frame, rather than end there */
};

/* Stands in a stack for one or more callers that a step by the frame pointer has passed over. */
#define FRAME_GAP (FRAME_EXACT | FRAME_GUESSED)

/* The address that stands for a frame: in a caller, the last byte of the call. */
static inline uint64_t frame_lookup_address(uint64_t frame)
{
	return (frame & FRAME_ADDRESS) - !(frame & FRAME_EXACT);
}

/*
 * `registers` belong to the last of `frames`. Appends its callers, as the kernel side would, up to
 * `max_frames` in all. The last one may be a return address that leads nowhere. The low half of
 * each one's stack pointer goes to `stack_pointers`.
 */
enum stack_end unwind_stack(const struct address_space *space, const struct stack_copy *stack,
			    struct registers registers, size_t max_frames, vec_u64 *frames,
			    vec_u32 *stack_pointers);
