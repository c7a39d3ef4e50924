/* Which devices a process uses, as /proc and the drivers tell. */
#pragma once

#include "device/inventory.h"

struct held_node {
	uint32_t fd;
	int device;
};

/* All zeros is a process that uses none. */
struct device_use {
	uint64_t time_ns;   /* of this reading; 0 for none */
	driver_set drivers; /* of any node that it has open, shared ones too */
	vec_u32 opened;	    /* devices; open does not mean used */
	vec_u32 active;	    /* devices that it has mapped, or has queues or a context on */
	VEC(struct held_node) clients; /* its descriptors that may have DRM's fdinfo */
};

/* Fills an empty `use`. `tid` is any live thread of it. Fails with -ENOENT if that is gone. */
int device_use_read(struct device_use *use, const struct inventory *inventory, uint32_t pid,
		    uint32_t tid);
void device_use_deinit(struct device_use *use);

/* The list that speaks for a driver: `active` if it has any of its devices, else `opened`. */
const vec_u32 *device_use_of(const struct device_use *use, const struct inventory *inventory,
			     int driver);
