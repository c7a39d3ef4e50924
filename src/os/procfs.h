/* Running processes, as /proc shows them. */
#pragma once

#include <sys/types.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/vec.h"
#include "bpf/shared/records.h"

/* Fails unless /proc is that of our own pid namespace. */
int procfs_check(struct error *err);

struct task_status {
	uint32_t pid;	  /* of its process */
	uint32_t own_pid; /* the same, in its own pid namespace */
	uint32_t own_tid; /* its own id there */
	uint32_t parent_pid;
	uid_t owner; /* of the files that it makes */
	uint32_t threads;
	bool is_zombie;
};

bool procfs_task_status(uint32_t tid, struct task_status *status);

/* As proc(5) numbers them. */
enum stat_field {
	STAT_STATE = 3,
	STAT_PARENT = 4,
	STAT_FLAGS = 9,
	STAT_THREADS = 20,
	STAT_START = 22,
};

/* The text of a task's `stat` from that field on, or "". */
const char *procfs_stat_field(const char *stat, enum stat_field field);

/* /proc gives a task's start in ticks of this length. */
#define TASK_START_SLACK_NS (10 * NS_PER_MS)

struct task_origin {
	uint32_t parent_pid;
	uint64_t start_ns; /* by clock_now_ns(), and up to TASK_START_SLACK_NS early */
};

bool procfs_task_origin(uint32_t pid, uint32_t tid, struct task_origin *origin);

/* Leaves `name` as it is if the thread has gone. */
void procfs_task_name(uint32_t pid, uint32_t tid, char name[COMM_SIZE + 1]);

void procfs_list_threads(uint32_t pid, vec_u32 *tids);

/* Appends the numbers in a folder such as /proc or /proc/PID/task. */
void procfs_list_ids(const char *folder, vec_u32 *ids);

/* Appends the descendants of these processes that are not among them yet, short of ourselves. */
void procfs_add_descendants(vec_u32 *pids);
