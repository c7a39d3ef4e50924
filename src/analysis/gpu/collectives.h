/*
 * Finds the kernels that the ranks ran for one collective. They have one name and process group,
 * and end together. The rank that came last has the shortest, since the others waited in theirs.
 */
#pragma once

#include "base/vec.h"

struct collective_kernel {
	int64_t end_ns, duration_ns; /* on its rank's clock. Neither is further than 2^61 from 0 */
	uint32_t rank, key;	     /* numbers of the caller's; `key` stands for name and group */
	uint32_t collective;	     /* an index, once they are matched */
};

#define COLLECTIVE_MAX_NS (INT64_C(1) << 61)

struct collective {
	int64_t end_ns; /* on the first rank's clock */
	int64_t shortest_ns, second_ns, longest_ns;
	double sum_ns;
	uint32_t size, last_rank;
	uint32_t newest_rank; /* that was added to it */
	bool is_in_common;    /* all ranks were being recorded at the time */
};

/* All zeros is an empty one. */
struct collectives {
	VEC(struct collective_kernel) kernels; /* the caller adds them, in any order */
	VEC(struct collective) list;	       /* a kernel that matches no other has its own */
};

void collectives_deinit(struct collectives *collectives);

/* Sorts the kernels by rank and time. Clocks may differ, and ranks begin at any collective. */
void collectives_match(struct collectives *all);
