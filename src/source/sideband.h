/* Mappings, forks, execs and exits of all tasks, from one dummy perf event on each CPU. */
#pragma once

#include "source/event.h"

struct sideband;

/* Adds its rings to `epoll_fd`, which they wake when they are a quarter full. */
int sideband_open(const vec_u32 *cpus, int epoll_fd, struct sideband **out, struct error *err);
void sideband_free(struct sideband *sideband);

void sideband_drain(struct sideband *sideband, struct event_queue *queue);
