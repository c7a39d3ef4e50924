/*
 * NVIDIA's management library, if it is installed. Its calls can take seconds, or hang with a GPU,
 * so a thread of its own makes them.
 */
#pragma once

#include <stdbool.h>

#include "base/vec.h"

struct nvml_gpu {
	uint64_t pci_address;
	double percent_sum; /* of the readings of how busy it is */
	uint32_t readings;
	vec_u32 pids; /* with a compute context on it, as the host numbers them */
};

typedef VEC(struct nvml_gpu) nvml_gpus;

struct nvml;

struct nvml *nvml_start(void);

/* Waits for nothing: the thread ends by itself. */
void nvml_stop(struct nvml *nvml);

/* Replaces `gpus` with what is known so far. */
void nvml_read(struct nvml *nvml, nvml_gpus *gpus);
void nvml_gpus_deinit(nvml_gpus *gpus);
