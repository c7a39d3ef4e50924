/* Puts a thread's Python frames among its native ones, in the order of the calls. */
#pragma once

#include "base/vec.h"
#include "bpf/python.h"
#include "python/roles.h"

struct python_native {
	enum python_role role;
	uint32_t size, stack_pointer; /* the low half. The size is 0 if it is not known */
};

/* Both stacks are leaf first. */
struct python_mix {
	const struct python_native *natives;
	size_t native_count;
	bool reaches_root;
	bool is_cut;	      /* at the limit of depth, so that nothing further out is wanted */
	bool switches_stacks; /* so evaluation frames further out can be leftovers: greenlet */
	const struct python_stack *python;
	enum python_chain chain;
	bool shows_interpreter;
};

struct python_mixed_frame {
	bool is_python;
	uint32_t index; /* in the stack that it is from */
};

typedef VEC(struct python_mixed_frame) python_mixed_frames;

/*
 * Replaces `frames`, leaf first. An evaluation frame stays if its Python frames are not certain. If
 * the Python stack is too deep, the result ends where that does. Returns whether any stayed so.
 */
bool python_interleave(const struct python_mix *mix, python_mixed_frames *frames);

static inline const struct python_frame *python_stack_frames(const struct python_stack *stack)
{
	return (const struct python_frame *)(stack + 1);
}

static inline const uint32_t *python_stack_pointers(const struct python_stack *stack)
{
	return (const uint32_t *)(python_stack_frames(stack) + stack->frame_count);
}
