/* Time, summed by one or two numbers of the caller's. All zeros is an empty one. */
#pragma once

#include "profile/profile.h"

struct tally_row {
	uint32_t key, part;
	int64_t time_ns, count;
};

struct tally {
	VEC(struct tally_row) rows;
	struct intmap numbers;
};

void tally_deinit(struct tally *tally);
void tally_add(struct tally *tally, struct tally_row row);

/* Puts the most time first. Nothing may be added after that. */
void tally_sort(struct tally *tally);

/* The row that has a key after `skipped` others, or NULL. */
const struct tally_row *tally_find(const struct tally *tally, uint32_t key, size_t skipped);
