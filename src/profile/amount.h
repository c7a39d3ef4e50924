/* Counts, times, sizes and shares, as people read them. */
#pragma once

#include "profile/measure.h"

/* A short text, returned by value so that a printf() can take it. */
struct amount {
	char text[32];
};

/* 1,234 or 1.23 s or 4.5 MB, by the unit. */
struct amount amount_of(int64_t value, const char *unit);

/* The unit to show a measure in. perf counts its clocks, such as task-clock, in nanoseconds. */
const char *shown_unit(const struct measure *measure);

/* A type's name as it reads after a number: "sample" after 1. */
const char *type_after_number(const char *type, int64_t number);

/* 12.3% in at most 6 columns, or nothing for a part of 0. With `has_sign`, +12.3% in 7. */
struct amount percent_of(int64_t part, int64_t whole, bool has_sign);

/* 1,234 samples, or 1.23 s of cpu. The caller frees it. */
char *describe_total(const struct measure *measure, int64_t total);
