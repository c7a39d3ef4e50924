/* What pushing tells the operator: counts, and each kind of trouble once. Any thread may use it. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum push_drop {
	PUSH_DROP_REFUSED,
	PUSH_DROP_TOO_OLD,
	PUSH_DROP_SPOOL_FULL,
	PUSH_DROP_DAMAGED,
	PUSH_DROP_COUNT,
};

/* "refused", "too old", and so on. */
const char *push_drop_name(enum push_drop reason);

/* Samples count as they were taken, however they merge. */
struct push_counts {
	uint64_t requests, samples;		   /* that the server took */
	uint64_t windows;			   /* that it took whole */
	uint64_t retries;			   /* requests that failed, and whose part stayed */
	uint64_t dropped[PUSH_DROP_COUNT];	   /* samples */
	uint64_t dropped_windows[PUSH_DROP_COUNT]; /* wholly or in part, by the first reason */
	uint64_t spool_bytes, spool_samples;	   /* waiting now, on disk or in memory */
};

enum push_trouble {
	PUSH_TROUBLE_OUTAGE,
	PUSH_TROUBLE_FAILING,
	PUSH_TROUBLE_THROTTLED,
	PUSH_TROUBLE_SET_UP,
	PUSH_TROUBLE_REFUSED,
	PUSH_TROUBLE_TOO_OLD,
	PUSH_TROUBLE_SPOOL_FULL,
	PUSH_TROUBLE_DAMAGED,
	PUSH_TROUBLE_DISK,
	PUSH_TROUBLE_AUTH_FILE,
	PUSH_TROUBLE_SERIES,
	PUSH_TROUBLE_COUNT,
};

/* A line for the operator. Parts of it are untrusted. */
typedef void push_listener(void *context, const char *message);

/* Start with PUSH_REPORT(). */
struct push_report {
	push_listener *listener;
	void *context;
	pthread_mutex_t lock;
	struct push_counts counts;
	struct {
		bool is_on, recurs;
		uint64_t last_ns; /* 0 until it first happens */
	} troubles[PUSH_TROUBLE_COUNT];
};

#define PUSH_REPORT(listener, context)                                                             \
	((struct push_report){ (listener), (context), .lock = PTHREAD_MUTEX_INITIALIZER })

/* Adds to a member of struct push_counts. The amount may be negative. */
#define push_report_add(report, member, amount)                                                    \
	push_report_add_at(report, &(report)->counts.member, amount)
void push_report_add_at(struct push_report *report, uint64_t *count, int64_t amount);

struct push_counts push_report_counts(struct push_report *report);

void push_report_say(struct push_report *report, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Says it, unless that trouble is on already. */
void push_report_trouble(struct push_report *report, enum push_trouble kind, const char *format,
			 ...) __attribute__((format(printf, 3, 4)));

/*
 * Call it whenever all is well. Returns whether the trouble has ended just now, which the caller
 * may then say. One that comes and goes ends only after ten quiet minutes.
 */
bool push_report_well(struct push_report *report, enum push_trouble kind);
