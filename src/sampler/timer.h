/* Wakes the thread that empties the rings, at a time of a sampler's choosing. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* The `data.u32` of its wakes. Those of the rings have 0. */
#define WOKEN_BY_TIMER 1

/* Returns its descriptor. */
int timer_open(int epoll_fd, struct error *err);

/* Replaces any earlier wake, also one that has come. UINT64_MAX is never. */
void timer_set(int fd, uint64_t time_ns);
