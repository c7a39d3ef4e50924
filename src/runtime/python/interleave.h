/* Puts a thread's Python frames among its native ones, in the order of the calls. */
#pragma once

#include "base/vec.h"
#include "bpf/runtime/python/shared.h"
#include "runtime/python/roles.h"

struct python_native {
	enum python_role role;
	uint32_t size;		/* of its frame; 0 if that is not known */
	uint32_t stack_pointer; /* its low half */
};

/* Both stacks are leaf first. */
struct python_mix {
	const struct python_native *natives;
	size_t native_count;
	bool reaches_root;
	bool is_cut;	       /* at the limit of depth, so that nothing further out is wanted */
	bool has_other_chains; /* a parent greenlet's, or another interpreter's, further out */
	const struct python_stack *python;
	enum python_chain chain;
	bool shows_interpreter;
};

struct python_mixed_frame {
	bool is_python;
	uint32_t index; /* in the stack that it is from */
};

typedef VEC(struct python_mixed_frame) python_mixed_frames;

/* The Python frames that one native frame runs. `native` is `native_count` if it is missing. */
struct python_group {
	uint32_t first, end, native;
};

typedef VEC(struct python_group) python_groups;

/* All zeros is ready. It is reused from sample to sample. */
struct python_mixed {
	python_mixed_frames frames; /* leaf first */
	python_groups groups;	    /* scratch */
};

void python_mixed_deinit(struct python_mixed *mixed);

/*
 * Replaces `mixed->frames`. An evaluation frame stays if its Python frames are not certain. If
 * the Python stack is too deep, the result ends where that does. Returns whether any stayed so.
 */
bool python_interleave(const struct python_mix *mix, struct python_mixed *mixed);

static inline const struct python_frame *python_stack_frames(const struct python_stack *stack)
{
	return (const struct python_frame *)(stack + 1);
}
