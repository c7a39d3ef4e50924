/* Mappings, forks, execs and exits of all tasks, from one dummy perf event on each CPU. */
#pragma once

#include "source/event.h"

struct sideband;

/* Adds its rings to `epoll_fd`, which they wake when they are a quarter full. */
int sideband_open(const vec_u32 *cpus, int epoll_fd, struct sideband **out, struct error *err);
void sideband_free(struct sideband *sideband);

void sideband_drain(struct sideband *sideband, struct event_queue *queue);

/* False for a CPU that is new, or has been off line since. It interrupts that CPU. */
bool sideband_hears(const struct sideband *sideband, uint32_t cpu);

/* Watches such a CPU. What is still in its earlier ring is lost. */
int sideband_renew_cpu(struct sideband *sideband, uint32_t cpu, struct error *err);
