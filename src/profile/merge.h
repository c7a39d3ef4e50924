/* Several profiles into one. */
#pragma once

#include "base/error.h"
#include "profile/location_index.h"

/* How many of the profiles have values of a type, and how many go by it. */
struct type_votes {
	size_t users;
	size_t defaults[2]; /* by enum measure_default */
};

/* All zeros is one that has had no profile yet. */
struct merger {
	struct profile *merged;
	struct location_index locations;
	int64_t start_ns, end_ns, summed_ns;
	bool has_start, lacks_times;
	size_t added, refused;	      /* profiles */
	VEC(struct type_votes) votes; /* by the merged type */

	/* Counts that were worked out from a period, by the merged sample. */
	VEC(int64_t) derived;
	size_t derived_inputs;
};

void merger_deinit(struct merger *merger);

/*
 * The result has the sample types of all. Where one name has two units, the finer is used, and it
 * fails if they measure different things; nothing of the profile is then added. Comments are all
 * kept, repeats included.
 */
int merger_add(struct merger *merger, const struct profile *profile, struct error *err);

/*
 * For a caller that goes on without the profiles that were refused. Fails unless they are the
 * fewer: the first to have a type decides its unit, and may be the odd one itself.
 */
int merger_check_majority(const struct merger *merger, struct error *err);

/*
 * The result starts when the earliest profile does. If all samples have times, it ends when the
 * latest does, and they are in order; else the durations add up. If any profile has `samples`, one
 * that has only CPU time and a period gets that count too. The default types are those that the
 * most profiles have values of. The caller frees it.
 */
struct profile *merger_finish(struct merger *merger);
