#pragma once

#include <stdint.h>

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

/* The kernel's CLOCK_MONOTONIC, which stamps events, whatever time namespace we are in. */
uint64_t clock_now_ns(void);

/* What to add to a clock_now_ns() time to get nanoseconds since the epoch. */
uint64_t clock_epoch_offset_ns(void);
