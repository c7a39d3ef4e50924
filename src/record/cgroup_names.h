/* Tells the cgroup of a sample, and the container and pod that its path names. */
#pragma once

#include "event/event.h"

/* Each is "" if unknown. */
struct cgroup_names {
	const char *path; /* as in /proc/PID/cgroup */
	const char *container, *pod;
	uint32_t serial; /* no other names have had it */
};

struct cgroups;

struct cgroups *cgroups_new(void);
void cgroups_free(struct cgroups *cgroups);

/* Valid until the next call. */
struct cgroup_names cgroups_find(struct cgroups *cgroups, const struct event *sample);

/* The id of the innermost container in a path, and the uid of its pod; or NULL. To be freed. */
char *cgroup_container(const char *path);
char *cgroup_pod(const char *path);
