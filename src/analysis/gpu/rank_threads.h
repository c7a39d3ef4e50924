/*
 * Compares ranks by their CPU and off-CPU samples. Helper threads wait all the time, and a data
 * loader's processes inherit the rank, so each rank is judged by one *leading thread*.
 */
#pragma once

#include "analysis/gpu/ranks.h"

struct rank_threads {
	struct rank_table *table;
	VEC(struct rank_thread) list;
	vec_u32 by_labels; /* a number in the list, from 1 */
	vec_u32 leaders;   /* the same, by a rank's index */
	vec_u32 traits;	   /* by stack */
	int cpu_index, off_cpu_index, waits_index;
	bool has_unseen_collectives; /* the job uses NCCL, but its kernels were not recorded */
};

void rank_threads_read(struct rank_threads *threads, struct rank_table *table);
void rank_threads_deinit(struct rank_threads *threads);

/* Sets the table's method and each rank's wait, unless fewer than two ranks have samples. */
void rank_threads_compare(const struct rank_threads *threads);

/* What a sample adds to the time in which a leading thread did not wait for the other ranks. */
int64_t rank_threads_own_time(const struct rank_threads *threads, const struct sample *sample);
