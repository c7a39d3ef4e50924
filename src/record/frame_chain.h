/* Repairs the frame-pointer chains that perf records, or marks where they may lack a caller. */
#pragma once

#include "unwind/chain.h"

#define KNOWN_CHAIN_STEPS 4096

/* All zeros is an empty one. */
struct chain_steps {
	struct known_step {
		uint64_t frame, process_version;
		enum chain_step step;
	} known[KNOWN_CHAIN_STEPS];
};

/*
 * Where a caller was passed over, inserts `link` if that is the leaf's return address, and else
 * FRAME_GAP, with the function that it starts in if that is known. `link` is 0 if it was not
 * recorded. Returns the index of the first frame whose caller is not certain, or SIZE_MAX.
 */
size_t frame_chain_mend(struct chain_steps *steps, const struct address_space *space,
			uint64_t process_version, uint64_t link, vec_u64 *frames);
