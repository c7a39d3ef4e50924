/*
 * Supplies what perf's samples lack: whether their task is selected, its names, and its image.
 * It must get the side band's events and the samples in the order of their times.
 */
#pragma once

#include "sampler/sampler.h"

enum task_filter {
	FILTER_NONE,	    /* the kernel samples no other tasks of our pid namespace */
	FILTER_DESCENDANTS, /* the targets, and what they start */
	FILTER_CGROUP,
};

struct perf_tasks;

/* Once the side band is open. `options` must outlive it. */
struct perf_tasks *perf_tasks_new(const struct sampler_options *options, const vec_u32 *targets,
				  enum task_filter filter, bool is_per_thread);
void perf_tasks_free(struct perf_tasks *tasks);

void perf_tasks_note(struct perf_tasks *tasks, const struct event *event);
bool perf_tasks_select(struct perf_tasks *tasks, uint32_t pid, uint32_t tid);

/* For a sample of a selected task. Queues it, and may still amend it until the batch ends. */
void perf_tasks_add_sample(struct perf_tasks *tasks, struct event *event,
			   struct event_queue *queue);

/* When all that happened up to `time_ns` has been noted. */
void perf_tasks_end_batch(struct perf_tasks *tasks, uint64_t time_ns);

/* Tasks that may be targets and are not sampled: they began unseen, or ran a guarded program. */
uint64_t perf_tasks_unfollowed(const struct perf_tasks *tasks);
