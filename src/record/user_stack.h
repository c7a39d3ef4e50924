/*
 * Turns a sample's user frames into locations. It finishes the walk if that was handed over,
 * checks every frame, whoever found it, and has the kernel's tables mended where they fell short.
 */
#pragma once

#include "event/event.h"
#include "perfdata/recorded_files.h"
#include "record/user_frames.h"
#include "runtime/jit/frames.h"
#include "unwind/tables.h"

struct user_stacks {
	struct object_store *objects;
	struct unwind_cache *unwind;
	struct jit_watch *jits;
	struct user_frames *frames; /* these two of the profile that the sample is for */
	struct jit_frames *jit_frames;
	struct recorded_files *files; /* NULL for live events */
	struct tables *tables;	      /* NULL where the kernel does no unwinding */
	vec_u64 walked;		/* the last stack's frames, of which the first got locations */
	vec_u32 stack_pointers; /* their low halves, as far as they are known */
};

/* Appends at most `max_frames` locations, leaf first. The sample has a user frame. */
enum stack_end user_stack_resolve(struct user_stacks *stacks, struct process *process,
				  const struct event *event, size_t max_frames, vec_u32 *locations);
