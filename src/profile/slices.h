/* What a trace holds besides samples: spans of time and other events, on named threads. All zeros
 * is none. */
#pragma once

#include <stdbool.h>

#include "base/intmap.h"
#include "base/pool.h"

#define TRACK_OF_PROCESS INT64_MIN

/* Some files have names in place of ids. Those get numbers from here up, which no task has. */
#define FIRST_NAMED_ID 1000000000

/* A process or thread whose own id is taken gets one from here up. */
#define FIRST_SPARE_ID 2000000000

#define MAX_SLICE_INPUT 0xffffff

/* A thread, or with TRACK_OF_PROCESS as its tid, a process. A GPU is a process of streams. */
struct track {
	int64_t pid, tid;
	int64_t own_id; /* its pid or tid before it got a spare one */
	uint32_t name;
	uint32_t process; /* the track of a thread's process */
	int64_t sort_index;
	bool has_sort_index;

	/* Of a process. Only one that has operations has a device. */
	uint32_t labels, rank, host, device, model;
};

enum slice_role {
	SLICE_ON_HOST,
	SLICE_LAUNCH, /* a call on the host that may have operations */
	SLICE_OPERATION,
	SLICE_ON_DEVICE, /* an annotation, which keeps no device busy */
	SLICE_IDLE,	 /* a sample of gpu_idle */
};

/* What a launch, an operation or idle time has beyond other slices. */
struct slice_link {
	uint64_t correlation; /* one more than the file's, which joins the first two; or 0 */
	int64_t stream;	      /* negative if unknown */
	uint32_t device, group;
	/* As in format/spelling.h. Slices that were samples have the last two. */
	uint32_t scope, stack, labels;
	bool has_events; /* its arguments tell of it, and its flows are among the other events */
};

struct slice {
	int64_t start_ns, duration_ns; /* on the clock of the profile's time_ns */
	uint32_t track, name, category;
	uint32_t link; /* from 1 */

	/* Only for writing it as a trace again. */
	uint32_t arguments; /* a JSON object */
	uint32_t members;   /* JSON: what has no field here. It ends in the key of `flow` */
	uint32_t flow;	    /* the id of the flow that it is on, as JSON */

	uint32_t input : 24; /* among merged traces, whose flows and correlations may be equal */
	enum slice_role role : 3;
	bool is_other : 1, has_no_time : 1;
};

struct slices {
	struct pool strings;
	VEC(struct slice) list;
	VEC(struct slice) others; /* flows, instants, counters and so on, with no duration */
	VEC(struct slice_link) links;
	VEC(struct track) tracks; /* a process comes before its threads */
	struct pool track_ids;
	struct intmap stand_ins; /* tracks with spare ids, by the track that was taken and a name */
	uint32_t spare_ids;	 /* how many have been tried */
	uint32_t next_input;
	uint32_t host, rank;	   /* the first of each */
	bool has_hosts, has_ranks; /* others too */
};

/* A text of a struct, for code that treats several alike. An entry without a key ends a list. */
struct text_field {
	const char *key;
	size_t offset;
};

extern const struct text_field process_fields[], link_fields[];

static inline uint32_t *text_field_in(const void *owner, const struct text_field *field)
{
	return (uint32_t *)((char *)owner + field->offset);
}

void slices_deinit(struct slices *slices);

/* Finds or adds a track, and returns its id. They count from 1. */
uint32_t slices_intern_track(struct slices *slices, int64_t pid, int64_t tid);

/* Adds a track with an id that none has: a thread of this process, or with 0 a process. */
uint32_t slices_add_spare_track(struct slices *slices, uint32_t process);

/* Returns the id that a track of `from` has in `to`, where it is added with its process. */
uint32_t slices_copy_track(struct slices *to, const struct slices *from, uint32_t id);
void slices_copy(struct slices *to, const struct slices *from, const struct slice *slice);

/*
 * Adds all of `from`. A track gets a spare id if its own is taken under another name, or by another
 * host, rank or device.
 */
void slices_merge(struct slices *to, const struct slices *from);

/* For after a process has been given a host or a rank. */
void slices_note_origin(struct slices *slices, const struct track *process);

/*
 * Such as "trainer on HOST (LABELS, rank 3)", with host and rank only where there are several. The
 * title has a GPU's labels. The caller frees them.
 */
char *slices_process_name(const struct slices *slices, const struct track *process,
			  const char *labels);
char *slices_process_title(const struct slices *slices, const struct track *process);

/*
 * The launch of each operation, by its link, or NULL. It adds the operations that several processes
 * claim to `unclear`. The caller frees it.
 */
const struct slice **slices_find_launches(const struct slices *slices, size_t *unclear);

static inline struct track *slices_track(const struct slices *slices, uint32_t id)
{
	return &slices->tracks.items[id - 1];
}

static inline struct track *slices_process(const struct slices *slices, const struct slice *slice)
{
	return slices_track(slices, slices_track(slices, slice->track)->process ?: slice->track);
}

static inline struct slice_link *slices_link(const struct slices *slices, const struct slice *slice)
{
	return &slices->links.items[slice->link - 1];
}

/* Returns its id. */
static inline uint32_t slices_add_link(struct slices *slices, struct slice_link link)
{
	vec_push(&slices->links, link);
	return slices->links.count;
}

static inline uint32_t slices_string(struct slices *slices, const char *text)
{
	return pool_intern_text(&slices->strings, text);
}

static inline const char *slices_text(const struct slices *slices, uint32_t string)
{
	return pool_text(&slices->strings, string);
}
