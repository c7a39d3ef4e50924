/* A sample whose stack is known, on its way into the profile. Its device may take a moment longer.
 */
#pragma once

#include "record/cgroup_names.h"
#include "record/sample_device.h"

struct pending_sample {
	uint64_t time_ns, epoch_ns; /* the latter is 0 unless times are kept */
	uint32_t pid, tid, cpu;
	bool has_ids;
	struct image_id image;
	uint32_t process_name, thread_name; /* strings of the profile */
	uint32_t cgroup, container, pod;    /* likewise; 0 if unknown */
	int32_t rank;			    /* or NO_RANK */
	struct attribution attribution;

	uint32_t stack, counter;
	uint64_t weight;
};

/* Strings of the profile. */
struct label_keys {
	uint32_t pid, tid, cpu, comm, thread, device, evidence, rank, cgroup, container, pod, id;
};

struct label_keys label_keys_in(struct profile *profile);

/* With what the event itself tells. */
struct pending_sample pending_sample_of(struct profile *profile, const struct event *event);

void pending_sample_set_cgroup(struct pending_sample *pending, struct profile *profile,
			       struct cgroup_names names);

/* Adds it to the profile of `devices`. */
void pending_sample_commit(const struct pending_sample *pending, const struct label_keys *keys,
			   struct sample_devices *devices);
