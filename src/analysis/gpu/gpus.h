/* The physical devices that a profile's operations ran on, and how busy each was. */
#pragma once

#include "profile/task.h"

/* Its texts are the profile's, and "" if it has none. */
struct gpu {
	const char *name, *host;
	const char *rank; /* that uses it, unless several do */
	char *place; /* " of rank 3 on HOST", as far as that is needed to tell it apart; or "" */

	int64_t operations, gpu_ns;
	int64_t host_idle_ns; /* the sum of its gpu_idle */

	/* The union of its operations, and the rest of the recorded time from the first to the
	 * last. */
	bool has_busy;
	int64_t busy_ns, idle_ns;
	span_list pauses; /* the gaps that were not recorded throughout, and are neither */
};

/* All zeros is an empty one. The profile must outlive it. */
struct gpu_list {
	VEC(struct gpu) list;			 /* by host, rank and name */
	vec_u32 by_labels;			 /* a number in the list, from 1; see gpus_find() */
	int count_index, time_index, idle_index; /* among a sample's values, or -1 */
};

void gpus_read(struct gpu_list *gpus, const struct profile *profile);
void gpus_deinit(struct gpu_list *gpus);

/* The GPU that a sample's labels name, or NULL. A CPU sample in its driver names it too. */
static inline struct gpu *gpus_find(const struct gpu_list *gpus, uint32_t labels)
{
	uint32_t number = labels < gpus->by_labels.count ? gpus->by_labels.items[labels] : 0;

	return number ? &gpus->list.items[number - 1] : NULL;
}

/* Takes from `part` what it tells of the busy time of a device of which it lacks some operations.
 */
void gpus_drop_stale_facts(struct profile *part, const struct profile *whole);

/* A file has no spans, so facts keep them. Without them, the time between would count as idle. */
void gpus_note_stretches(struct profile *profile);
void gpus_restore_stretches(struct profile *profile);

/* Whether an operation of this name exchanges data among ranks, and so waits for the others. */
bool gpu_is_collective(const char *name);

/* Of a label set; 0 if it has no such text. */
uint32_t label_text(const struct profile *profile, uint32_t labels, const char *key);

/* A sample's value of a type, or 0 for the index -1. */
static inline int64_t sample_value(const struct profile *profile, const struct sample *sample,
				   int index)
{
	return index < 0 ? 0 : profile_values(profile, sample)[index];
}

static inline int64_t value_difference(int64_t a, int64_t b)
{
	return (int64_t)((uint64_t)a - (uint64_t)b);
}

/* The string that names a stack's innermost function, or 0. */
uint32_t stack_leaf_string(const struct profile *profile, uint32_t stack);

/* The index of a kind's amount, or -1 unless the profile has that in nanoseconds. */
int profile_find_time(const struct profile *profile, int kind);
