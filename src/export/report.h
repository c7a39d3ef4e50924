/* What an export tells the operator: counts, and each kind of trouble once. Any thread may use it.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "os/log.h"

enum export_drop {
	EXPORT_DROP_REFUSED,
	EXPORT_DROP_TOO_OLD,
	EXPORT_DROP_SPOOL_FULL,
	EXPORT_DROP_DAMAGED,
	EXPORT_DROP_COUNT,
};

/* "refused", "too old", and so on. */
const char *export_drop_name(enum export_drop reason);

/* Samples count as they were taken, however they merge. */
struct export_counts {
	uint64_t requests, samples;	     /* that the server took */
	uint64_t windows;		     /* that it took whole */
	uint64_t retries;		     /* requests that failed, and whose part stayed */
	uint64_t dropped[EXPORT_DROP_COUNT]; /* samples */
	uint64_t dropped_windows[EXPORT_DROP_COUNT]; /* wholly or in part, by the first reason */
	uint64_t spool_bytes, spool_samples;	     /* waiting now, on disk or in memory */
};

enum export_trouble {
	EXPORT_TROUBLE_OUTAGE,
	EXPORT_TROUBLE_FAILING,
	EXPORT_TROUBLE_THROTTLED,
	EXPORT_TROUBLE_MISCONFIGURED,
	EXPORT_TROUBLE_REFUSED,
	EXPORT_TROUBLE_TOO_OLD,
	EXPORT_TROUBLE_SPOOL_FULL,
	EXPORT_TROUBLE_DAMAGED,
	EXPORT_TROUBLE_DISK,
	EXPORT_TROUBLE_AUTH_FILE,
	EXPORT_TROUBLE_SERIES,
	EXPORT_TROUBLE_COUNT,
};

/* Start with { .lock = PTHREAD_MUTEX_INITIALIZER }. */
struct export_report {
	pthread_mutex_t lock;
	struct export_counts counts;
	struct {
		bool is_on, recurs;
		uint64_t last_ns; /* 0 until it first happens */
	} troubles[EXPORT_TROUBLE_COUNT];
};

/* Adds to a member of struct export_counts. The amount may be negative. */
#define export_count(report, member, amount)                                                       \
	export_count_at(report, &(report)->counts.member, amount)
void export_count_at(struct export_report *report, uint64_t *count, int64_t amount);

struct export_counts export_report_counts(struct export_report *report);

/* Says the rest of the arguments, unless that trouble is on already. */
#define export_trouble_begin(report, kind, ...)                                                    \
	(export_trouble_is_new(report, kind) ? say_prefixed(__VA_ARGS__) : (void)0)
bool export_trouble_is_new(struct export_report *report, enum export_trouble kind);

/*
 * Call it whenever all is well. Returns whether the trouble has ended just now, which the caller
 * may then say. One that comes and goes ends only after ten quiet minutes.
 */
bool export_trouble_end(struct export_report *report, enum export_trouble kind);
