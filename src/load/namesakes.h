/*
 * Every process has a GPU 0. Where no host or rank tells those of several inputs apart, the name of
 * each one's file stands in for its rank.
 */
#pragma once

#include "base/text.h"
#include "profile/profile.h"

/* One input's use of a GPU for which it tells no rank. */
struct gpu_claim {
	uint64_t name;	/* a hash of the host and the device */
	uint64_t owner; /* the pid, or a hash of the machine's name if that knows its devices */
	int64_t start_ns, end_ns;
	size_t job; /* its index in `ranks` */
};

/* All zeros is an empty one. */
struct namesakes {
	VEC(struct gpu_claim) claims;
	text_list ranks;
	bool have_met; /* two jobs have claimed one name */
};

void namesakes_deinit(struct namesakes *namesakes);

/*
 * Returns the rank that may stand in for an input's, or NULL if it needs none. Successive files of
 * one process get the same. `is_part` says that it repeats some of an earlier input.
 */
const char *namesakes_add(struct namesakes *namesakes, const struct profile *profile,
			  const char *path, bool is_part);

/* Gives it to the samples and tracks that have no rank. */
void profile_fill_in_rank(struct profile *profile, const char *rank);
