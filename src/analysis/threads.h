/* A profile's weight by thread. */
#pragma once

#include "analysis/query.h"

/* A thread that was renamed, or ran another program, has a row for each name. */
struct thread_row {
	int64_t pid, tid; /* or NO_ID */
	const char *comm, *name, *host;
	int64_t value;
};

/* All zeros is an empty one. */
struct thread_table {
	VEC(struct thread_row) rows; /* heaviest first */
	int64_t total;
	struct measure measure;
	struct unsampled unsampled;
	bool has_several_hosts;
};

int threads_build(const struct profile *profile, const struct view_query *query,
		  struct thread_table *table, struct error *err);
void threads_deinit(struct thread_table *table);

/*
 * Fills empty lists with the ids that stand for more than one task on a host: the pids of several
 * programs, and the tids of several programs or processes. An exec counts, as does a later reuse.
 */
void threads_find_reused_ids(const struct profile *profile, vec_u64 *pids, vec_u64 *tids);

/*
 * {sample_type, unit, total, threads: [{pid, tid, comm, name, value}]}; unknowns are null. With
 * several hosts, each thread has its `host` too.
 */
void threads_write_json(const struct thread_table *table, size_t max_rows, FILE *to);
