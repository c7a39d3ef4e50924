/* The frames of a recording that lie in code made at run time. */
#pragma once

#include "record/recording.h"
#include "runtime/jit/watch.h"

/*
 * An address, for as long as the JIT's files give it one name. A JIT may write them late, so the
 * name is settled only when the process or the recording ends.
 */
struct jit_site {
	uint64_t runtime_addr, first_ns, last_ns;
	const char *name_at_first; /* as far as was known */
	uint32_t location;
};

struct jit_process {
	struct watched_jit *watched; /* held */
	VEC(struct jit_site) sites;
	struct intmap by_address; /* the newest site, from 1 */
};

struct jit_frames {
	struct profile *profile;
	VEC(struct jit_process *) processes; /* that are not settled */
	struct intmap by_serial;
	vec_u32 locations, unnamed_locations; /* that are settled */
	char *problem;
};

void jit_frames_deinit(struct jit_frames *frames);

uint32_t jit_frames_location(struct jit_frames *frames, struct watched_jit *watched,
			     uint64_t runtime_addr, uint64_t time_ns);

/* Settles the frames of the processes that have ended. */
void jit_frames_end_batch(struct jit_frames *frames);

/* By what has been read of their files so far. */
void jit_frames_finish(struct jit_frames *frames, object_notes *notes);
