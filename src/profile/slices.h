/* What a trace holds besides samples: spans of time and other events, on named threads. All zeros
 * is none. */
#pragma once

#include <stdbool.h>

#include "base/intmap.h"
#include "base/pool.h"

#define TRACK_OF_PROCESS INT64_MIN

/* A process or thread whose own id is taken gets one from here up. */
#define FIRST_SPARE_ID 2000000000

/* A thread, or with TRACK_OF_PROCESS as its tid, a process. */
struct track {
	int64_t pid, tid;
	uint32_t name;
	uint32_t process; /* the track of a thread's process */
	int64_t sort_index;
	bool has_sort_index;
};

struct slice {
	int64_t start_ns, duration_ns; /* on the clock of the profile's time_ns */
	uint32_t track, name, category;
	uint32_t arguments; /* a JSON object */

	/* Only for writing it as a trace again. */
	uint32_t members; /* JSON: what has no field here. It ends in the key of `flow` */
	uint32_t flow;	  /* the id of the flow that it is on, as JSON */
	uint32_t input;	  /* among merged traces, whose flows may have the same ids */
	bool is_other, has_no_time;
};

struct slices {
	struct pool strings;
	VEC(struct slice) list;
	VEC(struct slice) others; /* flows, instants, counters and so on, with no duration */
	VEC(struct track) tracks; /* a process comes before its threads */
	struct pool track_ids;
	struct intmap stand_ins; /* tracks with spare ids, by the track that was taken and a name */
	uint32_t spare_ids;	 /* how many have been tried */
	uint32_t next_input;
};

void slices_deinit(struct slices *slices);

/* Finds or adds a track, and returns its id. They count from 1. */
uint32_t slices_intern_track(struct slices *slices, int64_t pid, int64_t tid);

/* Adds a track with an id that none has: a thread of this process, or with 0 a process. */
uint32_t slices_add_spare_track(struct slices *slices, uint32_t process);

/* Returns the id that a track of `from` has in `to`, where it is added with its process. */
uint32_t slices_copy_track(struct slices *to, const struct slices *from, uint32_t id);
void slices_copy(struct slices *to, const struct slices *from, const struct slice *slice);

/* Adds all of `from`. A track whose id is taken under another name gets a spare one. */
void slices_merge(struct slices *to, const struct slices *from);

static inline struct track *slices_track(const struct slices *slices, uint32_t id)
{
	return &slices->tracks.items[id - 1];
}

static inline const char *slices_text(const struct slices *slices, uint32_t string)
{
	return pool_text(&slices->strings, string);
}
