/* Several profiles into one. */
#pragma once

#include "base/error.h"
#include "profile/levels.h"
#include "profile/location_index.h"

/* How many of the profiles have values of a type, and how many go by it. */
struct type_votes {
	size_t users;
	size_t defaults[2]; /* by enum measure_default */
};

/* Values that some profiles lack, but that follow from their period. */
struct derived {
	VEC(int64_t) values; /* by the merged sample */
	size_t inputs;
};

/* All zeros is one that has had no profile yet. */
struct merger {
	struct profile *merged;
	struct location_index locations;
	int64_t start_ns, end_ns, summed_ns;
	bool has_start, lacks_times;
	size_t added, refused;	      /* profiles */
	VEC(struct type_votes) votes; /* by the merged type */

	struct derived counts, times; /* of `samples`, and of `cpu` in nanoseconds */
	size_t counted;		      /* profiles that go by `samples`, though they have `cpu` */
	struct levels levels;
	span_list spans;
	bool lacks_start;
	double least_weight, most_weight; /* of a profile's average sample */
};

void merger_deinit(struct merger *merger);

/*
 * The result has the sample types of all. Where one name has two units, the finer is used, and it
 * fails if they measure different things; nothing of the profile is then added. Comments are all
 * kept, repeats included. Values add up, except those of levels.
 */
int merger_add(struct merger *merger, const struct profile *profile, struct error *err);

/* The CPU time of one sample, for a profile that tells it only by its period. Else 0. */
int64_t merger_implied_time(const struct profile *profile);

/*
 * For a caller that goes on without the profiles that were refused. Fails unless they are the
 * fewer: the first to have a type decides its unit, and may be the odd one itself.
 */
int merger_check_majority(const struct merger *merger, struct error *err);

/*
 * The result starts when the earliest profile does. If all samples have times, it ends when the
 * latest does, and they are in order; else its duration is the time that any of them covers. If any
 * profile has `samples`, one that has only CPU time and a period gets that count too. One that has
 * only `samples` and a period gets `cpu` if any has that, or if the periods differ. The default
 * types are those that the most profiles have values of. The caller frees it.
 */
struct profile *merger_finish(struct merger *merger);
