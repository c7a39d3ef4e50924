/* Puts a thread's walked frames among its native ones, in the order of the calls. */
#pragma once

#include "bpf/walker/shared.h"
#include "walker/build.h"

struct native_frame {
	enum role role;
	uint32_t size;		/* of its frame; 0 if that is not known */
	uint32_t stack_pointer; /* its low half */
};

/* The walked frames that one native frame runs. `native` is `native_count` if it is missing. */
struct frame_group {
	uint32_t first, end, native;
};

typedef VEC(struct frame_group) frame_groups;

/* Both stacks are leaf first. */
struct mix {
	struct native_frame *natives;
	size_t native_count;
	bool reaches_root;
	bool is_cut;	       /* at the limit of depth, so that nothing further out is wanted */
	bool has_other_chains; /* a parent fiber's, or another interpreter's, further out */
	const struct walked_stack *walked; /* or NULL */
	/* Appends the groups that are certain, leaf first. */
	void (*group)(const struct mix *mix, frame_groups *groups);
	bool shows_interpreter;
};

/* Each anchor has an address in one of the interpreter's native frames. */
void group_by_addresses(const struct mix *mix, frame_groups *groups);
/* Each anchor stands for the next evaluation frame, if their numbers agree. */
void group_by_anchors(const struct mix *mix, frame_groups *groups);
/* The same without anchors, where each running frame has an evaluation frame of its own. */
void group_one_each(const struct mix *mix, frame_groups *groups);

struct mixed_frame {
	bool is_walked;
	uint32_t index; /* in the stack that it is from */
};

typedef VEC(struct mixed_frame) mixed_frames;

/* All zeros is ready. It is reused from sample to sample. */
struct mixed {
	mixed_frames frames; /* leaf first */
	frame_groups groups; /* scratch */
};

void mixed_deinit(struct mixed *mixed);

/*
 * Replaces `mixed->frames`. An evaluation frame stays if the frames that it runs are not certain.
 * If the walked stack is too deep, the result ends where that does. Returns whether frames are
 * lacking: an evaluation frame has stayed so, or walked ones have found no place.
 */
bool interleave(const struct mix *mix, struct mixed *mixed);
