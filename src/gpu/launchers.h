/* The threads and devices of live operations, and the labels that name them. */
#pragma once

#include "gpu/shims.h"

/* Start with the first field, and the rest zeros. */
struct launchers {
	struct profile_builder *builder;
	struct intmap samples;	  /* a struct pending_sample of each thread, by pid and tid */
	struct intmap tids;	  /* ours + 1, by a shim's serial and its own tid */
	struct intmap label_sets; /* struct operation_labels, by a hash */
	struct pool device_keys;
	VEC(struct live_device {
		int index;     /* in the inventory, or -1 */
		uint32_t name; /* without that: a string of the profile */
	}) devices;	       /* by number, less 1 */
};

struct operation_labels {
	uint32_t own, estimated; /* by where its stack is from */
	uint32_t idle;		 /* for the gap before it */
};

void launchers_deinit(struct launchers *launchers);

/* Each sample tells a thread's names, rank and cgroup. */
void launchers_note(struct launchers *launchers, const struct resolved_sample *sample);

/* Our id for a record's thread, or 0. `marked_tid` is that of its marker, or 0. */
uint32_t launchers_tid(struct launchers *launchers, const struct shim *shim, uint32_t own_tid,
		       uint32_t marked_tid);

/* A number from 1, which all processes that use the device share. */
uint32_t launchers_device(struct launchers *launchers, struct shim *shim, uint8_t index);

/* Its name, as a string of the profile. */
uint32_t launchers_device_name(struct launchers *launchers, uint32_t number);

struct operation_labels launchers_labels(struct launchers *launchers, uint32_t pid, uint32_t tid,
					 uint32_t device, uint32_t stream);
