/* Running processes, as /proc shows them. */
#pragma once

#include "source/event.h"

/* Fails unless /proc is that of our own pid namespace. */
int procfs_check(struct error *err);

struct task_status {
	uint32_t pid;	  /* of its process */
	uint32_t own_pid; /* the same, in its own pid namespace */
	uid_t owner;	  /* of the files that it makes */
	uint32_t threads;
	bool is_zombie;
};

bool procfs_task_status(uint32_t tid, struct task_status *status);

/* Appends the numbers in a folder such as /proc or /proc/PID/task. */
void procfs_list_ids(const char *folder, vec_u32 *ids);

/* Queues EVENT_PROCESS, then its threads and executable mappings; nothing if it has ended. */
void procfs_describe(uint32_t pid, struct event_queue *queue);
