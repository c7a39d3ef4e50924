/* A sample whose stack is known, on its way into the profile. Its device may take a moment longer.
 */
#pragma once

#include "record/sample_device.h"
#include "source/cgroup_names.h"

struct draft {
	uint64_t time_ns, epoch_ns; /* the latter is 0 unless times are kept */
	uint32_t pid, tid, cpu;
	bool has_ids;
	struct image_id image;
	uint32_t process_name, thread_name; /* strings of the profile */
	uint32_t cgroup, container, pod;    /* likewise; 0 if unknown */
	int32_t rank;			    /* or NO_RANK */
	struct attribution whose;

	uint32_t stack, counter;
	uint64_t weight;
};

/* Strings of the profile. */
struct label_keys {
	uint32_t pid, tid, cpu, comm, thread, device, evidence, rank, cgroup, container, pod, id;
};

struct label_keys label_keys_in(struct profile *profile);

/* With what the event itself tells. */
struct draft draft_of(struct profile *profile, const struct event *event);

void draft_set_cgroup(struct draft *draft, struct profile *profile, struct cgroup_names names);

/* Adds it to the profile of `devices`. */
void draft_commit(const struct draft *draft, const struct label_keys *keys,
		  struct sample_devices *devices);
