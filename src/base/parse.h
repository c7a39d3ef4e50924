/* Values as people type them. Each function takes the whole text, or returns false. */
#pragma once

#include <stdbool.h>

#include "base/vec.h"

/* Decimal digits only. */
bool parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *number);

/* Sums of two such numbers do not overflow. */
#define PARSE_FIXED_LIMIT ((int64_t)1 << 62)

/* -12, 0.5 or 1e-6, times 10 to the `decimals` (at most 9), rounded. */
bool parse_fixed(const char *text, size_t length, unsigned decimals, int64_t *number);

/* 1, true, yes or on; 0, false, no or off. */
bool parse_switch(const char *text, bool *is_on);

/* 10, 10s, 250us, 500ms, 1.5m, 2h or 7d. */
bool parse_duration(const char *text, uint64_t *ns);

/* 4096, 512K, 8M or 1G, in powers of 1024. */
bool parse_size(const char *text, uint64_t *bytes);

/* 0,2-5: adds to `cpus`, which ends up sorted and without repeats. */
bool parse_cpu_list(const char *text, vec_u32 *cpus);

/* Whether it holds anything but digits and points. */
bool parse_has_unit(const char *text);
