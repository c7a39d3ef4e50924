/* Which rank of a distributed job the others wait for, and what it does meanwhile. */
#pragma once

#include "analysis/gpu/gpus.h"
#include "analysis/own_code.h"

/* The evidence, best first. */
enum rank_method {
	RANKS_BY_NOTHING,	  /* fewer than two ranks have any */
	RANKS_BY_COLLECTIVES,	  /* who came last to each */
	RANKS_BY_COLLECTIVE_TIME, /* who spent least in them, where they cannot be matched */
	RANKS_BY_COMMUNICATION,	  /* who spent least in known calls of gloo, MPI and the like */
	RANKS_BY_BLOCKED_TIME,	  /* who was blocked least, sleeps and the disk aside */
	RANKS_BY_CPU_TIME,	  /* who worked most, where no waits were recorded */
};

struct rank {
	const char *name, *host;	    /* the profile's texts */
	int64_t cpu_ns, off_cpu_ns, gpu_ns; /* of all its processes and threads */

	bool is_compared;
	int64_t wait_ns;   /* for the others, out of: */
	int64_t span_ns;   /* the time that the method looks at */
	int64_t last_in;   /* the collectives that it came to last */
	int64_t caused_ns; /* for how long it kept another rank waiting, on average */
	int64_t alone_ns;  /* in collectives, the part of that when all the others had come */
};

/* Where the straggler spends more than the others do on average. */
struct rank_difference {
	const char *type; /* "thread" for the time of its leading thread, "gpu_idle" or "gpu" */
	const char *name; /* a line of own_code.h, or for "gpu" an operation */
	int64_t time_ns, others_ns;
};

/* All zeros is an empty one. The profile must outlive it. */
struct rank_table {
	VEC(struct rank) ranks; /* in order */
	enum rank_method method;
	int64_t collectives;	      /* that were matched across ranks */
	const struct rank *straggler; /* NULL unless the evidence is strong */
	VEC(struct rank_difference) differences;

	const struct profile *profile;
	struct gpu_list gpus;
	struct own_code code;
	vec_u32 by_labels; /* a number among the ranks, from 1 */
};

bool profile_has_several_ranks(const struct profile *profile);

void ranks_build(struct rank_table *table, const struct profile *profile);
void ranks_deinit(struct rank_table *table);

/* {straggler, method, collectives, ranks: [{rank, cpu_ns, off_cpu_ns, gpu_ns, last_in}], ...} */
void ranks_write_json(const struct rank_table *table, FILE *to);

/* That of a sample's labels, or NULL. */
static inline struct rank *ranks_find(const struct rank_table *table, uint32_t labels)
{
	uint32_t number = labels < table->by_labels.count ? table->by_labels.items[labels] : 0;

	return number ? &table->ranks.items[number - 1] : NULL;
}
