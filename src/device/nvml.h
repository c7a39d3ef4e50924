/*
 * NVIDIA's management library, if it is installed. Its calls can take seconds, or hang with a GPU,
 * so a thread of its own makes them.
 */
#pragma once

#include "device/inventory.h"

struct nvml_gpu {
	uint64_t pci_address;
	double percent_sum; /* of the readings of how busy it is, since nvml_start() */
	uint32_t readings;
	bool has_pids; /* it can refuse to tell, as under MIG without privileges */
	vec_u32 pids;  /* with a context on it, of any kind */
};

/* One round of queries. All zeros is no answer. */
struct nvml_answer {
	uint64_t time_ns;  /* when the round began */
	bool has_our_pids; /* those of our pid namespace; else they are the host's */
	VEC(struct nvml_gpu) gpus;
};

void nvml_answer_deinit(struct nvml_answer *answer);

struct nvml;

struct nvml *nvml_start(const struct inventory *inventory);

/* Waits for nothing: the thread ends by itself. */
void nvml_stop(struct nvml *nvml);

/* Has a round begin now, and waits for its end, but no longer than this. */
void nvml_ask(struct nvml *nvml, uint64_t timeout_ns);

/* Replaces `answer` with the latest. `nvml` may be NULL. */
void nvml_read(struct nvml *nvml, struct nvml_answer *answer);
