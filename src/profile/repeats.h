/*
 * Finds the samples that several files have, as a merged file and its parts do, so that they count
 * once. Two samples are the same if they are of one thread of one host, with one stack and time.
 * Without times, all that one file has of each of its threads must be in the other, or else the
 * one must be the exact sum of several others, or name the other as its part.
 */
#pragma once

#include "profile/profile.h"

struct wait_print {
	uint64_t place; /* a hash of its thread, stack and kind */
	struct time_span span;
	size_t sample, type; /* the type has its length */
};

/* What is remembered of a profile. */
struct fingerprint {
	int64_t start_ns, end_ns;
	uint64_t whole;	 /* of all that it holds */
	uint64_t sum;	 /* of its samples. That of a merge is the sum of its parts' */
	uint64_t origin; /* of its one comment on the host; else 0 */
	uint64_t host;	 /* of the host label of all its samples; else 0 */
	uint64_t pids;	 /* a bit for each, by its hash, which spares most comparisons */
	bool is_window, is_sorted, has_made_up_pids;
	bool may_have_twin;	  /* a GPU trace that tells neither host nor rank */
	bool is_covered;	  /* a later profile has all of it */
	vec_u64 threads, moments; /* hashes. Either is empty if the samples do not allow it */
	vec_u64 parts;		  /* the `whole` of each profile that was merged into it */
	VEC(struct wait_print) waits;
};

/* All zeros is an empty one. */
struct repeats {
	VEC(struct fingerprint) earlier; /* of the profiles that were added */
	struct fingerprint last;
};

void repeats_deinit(struct repeats *repeats);

enum repetition {
	REPEATS_NOTHING,
	REPEATS_SOME, /* those samples have been dropped */
	REPEATS_ALL,
};

/*
 * Compares a profile with the earlier ones, and gives the index of one that it repeats in `other`.
 * `window_host` is the host that the name of an agent's file tells, and else NULL.
 */
enum repetition repeats_drop(struct repeats *repeats, struct profile *profile,
			     const char *window_host, size_t *other);

/* Makes the profile that was compared last one of the earlier ones. */
void repeats_add(struct repeats *repeats);

/*
 * Names the profiles in a comment of their merge, with its sum. A filter changes that, and so voids
 * the claim to hold them whole.
 */
void repeats_name_parts(const struct repeats *repeats, struct profile *merged);

/* After the last one: finds the profiles that a later one names as its parts. */
void repeats_find_parts(const struct repeats *repeats, vec_u32 *indexes);

/* After the last one: finds a profile that is a merge of others that follow one another in time. */
bool repeats_find_merge(const struct repeats *repeats, size_t *index);
