/* Mappings, names, forks, execs and exits, from dummy perf events on each CPU. */
#pragma once

#include "event/queue.h"

/* A process's start takes about 1 kB. */
#define SIDEBAND_RING_SIZE (512u << 10)

struct sideband;

/*
 * On every CPU, sampled or not: a process may map a library anywhere. It hears of all tasks, or
 * else only of those that are added. Its rings wake `epoll_fd` when they are a quarter full.
 */
int sideband_open(bool of_all_tasks, uint64_t ring_size, int epoll_fd, struct sideband **out,
		  struct error *err);
void sideband_free(struct sideband *sideband);

/* With the tasks that it starts. Returns 0 or a negative errno. */
int sideband_add_thread(struct sideband *sideband, uint32_t tid);

void sideband_drain(struct sideband *sideband, struct event_queue *queue);

/* The rest is for one that hears of all tasks. */

/* False for a CPU that is new, or has been off line since. It interrupts that CPU. */
bool sideband_hears(const struct sideband *sideband, uint32_t cpu);

/* Watches such a CPU. What is still in its earlier ring is lost, and an EVENT_GAP says so. */
int sideband_renew_cpu(struct sideband *sideband, uint32_t cpu, struct error *err);
