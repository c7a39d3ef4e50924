/* Which devices a process uses, as /proc and the drivers tell. */
#pragma once

#include "device/nvml.h"

struct held_node {
	uint32_t fd;
	int device;
};

/* Who a process is. */
struct process_ids {
	uint32_t pid, tid; /* the second is of any live thread */
	uint32_t host_pid; /* in the first pid namespace; 0 if unknown */
};

/* All zeros is a process that uses none. */
struct device_use {
	uint64_t time_ns;   /* of this reading; 0 for none */
	bool rests_on_nvml; /* /proc alone would tell otherwise, so the time is the answer's */
	driver_set drivers; /* of any node that it holds, shared ones too */
	driver_set told;    /* those that have named its devices themselves */

	/* For each driver: those with its contexts or queues, else those mapped, else those open.
	 */
	vec_u32 devices;
	VEC(struct held_node) clients; /* its descriptors that may have DRM's fdinfo */
};

/* Fills a `use` that has only its time. Fails with -ENOENT if the thread is gone. */
int device_use_read(struct device_use *use, const struct inventory *inventory,
		    struct process_ids ids, const struct nvml_answer *nvidia);
void device_use_deinit(struct device_use *use);
