/* Clock times as people type them, in nanoseconds since the epoch. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Half-open. An open end is INT64_MIN or INT64_MAX. */
struct clock_range {
	int64_t since_ns, until_ns;
};

int64_t moment_now(void);

/* An end of a range. `name` is for errors. Without `text` that end is open. */
struct clock_range_end {
	const char *name, *text;
};

/*
 * Each is 03:12[:30], 2026-12-25[ 03:12[:30]], 20261225T031200, seconds since the epoch, now, or
 * a time ago such as 10m. Times are local unless Z, UTC or an offset follows. A time without a date
 * is the latest such; for `until`, it is the first after a `since` that is given.
 */
int clock_range_parse(struct clock_range_end since, struct clock_range_end until, int64_t now_ns,
		      struct clock_range *range, struct error *err);

/* 2026-12-25 03:12:00 UTC, in local time. The caller frees it. */
char *moment_format(int64_t time_ns);
