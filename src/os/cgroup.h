/* Finds a cgroup (v2), and who is in it. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

/*
 * Where v2 is mounted, or NULL. A whole mount starts at the root of our cgroup namespace. The
 * caller frees it.
 */
char *cgroup_mount(bool must_be_whole);

/* Returns a descriptor. `name` is a folder, or a path as /proc/PID/cgroup shows it. */
int cgroup_open(const char *name, struct error *err);

/*
 * Returns a descriptor of the root of our cgroup namespace, if that is not the host's and all
 * these processes are in it; else -1.
 */
int cgroup_open_enclosing(const vec_u32 *pids);

/* False where the perf_event controller is mounted as v1. */
bool cgroup_v2_has_perf(void);

bool cgroup_is_removed(int cgroup_fd);

/* Appends the processes in it and below it. */
void cgroup_list_processes(int cgroup_fd, vec_u32 *pids);
