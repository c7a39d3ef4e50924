/* What threads wait for, who ends their waits, and where their wall time goes. */
#pragma once

#include "analysis/query.h"
#include "analysis/wait/site.h"

enum wait_state {
	WAIT_BLOCKED,
	WAIT_RUNNABLE, /* for a CPU */
	WAIT_ASLEEP,   /* blocked, in a thread that did nothing else */
	WAIT_STATE_COUNT,
};

/* A function in which other threads ended a row's waits. It is "" for the kernel's own doing. */
struct waker {
	const char *function, *file;
	const char *in; /* without a function: the system call, or timer, disk or network */
	uint32_t line;	/* the heaviest, or 0 */
	VEC(const char *) threads; /* their names, heaviest first; none if the waits never ended */
	int64_t value;
};

/* Its texts are the table's or the profile's, and "" where they are unknown. */
struct wait_row {
	enum wait_state state;
	const char *function, *file, *in, *call, *system_call; /* see struct wait_site */
	bool is_idle; /* likewise. Such rows follow the others of their state */
	int64_t value;
	size_t threads;		  /* 0 if the profile does not tell them apart */
	VEC(const char *) names;  /* of those, heaviest first */
	vec_u32 lines;		  /* likewise */
	VEC(struct waker) wakers; /* likewise */
	int64_t woken;		  /* their sum */
};

/* All zeros is an empty one. */
struct wait_table {
	/*
	 * Heaviest first, and those of sleeping threads last. They lead if the others come to next
	 * to nothing, as in a hung job.
	 */
	VEC(struct wait_row) rows;
	struct measure measure;
	int64_t totals[WAIT_STATE_COUNT], cpu_ns;
	size_t threads, asleep_threads;
	bool has_wall_time; /* the profile tells all of it: `cpu_ns`, and the totals */
	bool has_wakers;
	struct wait_finder finder;
};

/* Whether a sample type is time for which threads waited, so that this is its view. */
bool waits_suit_type(const char *type);

/* The first such type that a profile has, or NULL. */
const char *waits_default_type(const struct profile *profile);

/*
 * By off_cpu, wall or wakeup, it has blocked and runnable time, with wakers. By runnable, it has
 * only that. The values of any other measure are taken for waits.
 */
int waits_build(const struct profile *profile, const struct view_query *query,
		struct wait_table *table, struct error *err);
void waits_deinit(struct wait_table *table);

/* The sum of all rows. */
int64_t waits_total(const struct wait_table *table);

/*
 * {sample_type, unit, total, blocked, runnable, asleep, cpu, threads, asleep_threads, waits:
 * [{function, in, value, threads, state, call, system_call, file, line, lines, thread_names,
 * wakers:
 * [{function, in, file, line, thread, thread_names, is_woken, value}]}]}, with the first `max_rows`
 * of each state.
 */
void waits_write_json(const struct wait_table *table, size_t max_rows, FILE *to);
