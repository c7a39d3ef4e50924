/*
 * Stands in for libnvidia-ml.so.1, with one GPU at 0000:00:0b.0 that is 70% busy. NVML_PID names a
 * process with a context on it. With NVML_OLD it is told by process only, and NVML_HANG never ends.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	SUCCESS = 0,
	UNSUPPORTED = 3
};

struct pci_info {
	char legacy_id[16];
	uint32_t domain, bus, slot, device_id, subsystem_id;
	char id[32];
};

struct process_sample {
	uint32_t pid;
	uint64_t time_us;
	uint32_t sm, memory, encoder, decoder;
};

int nvmlInit_v2(void)
{
	while (getenv("NVML_HANG"))
		pause();
	return SUCCESS;
}

int nvmlShutdown(void)
{
	return SUCCESS;
}

int nvmlDeviceGetCount_v2(uint32_t *count)
{
	*count = 1;
	return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(uint32_t index, void **gpu)
{
	*gpu = (char *)&environ + index;
	return SUCCESS;
}

int nvmlDeviceGetPciInfo_v3(void *gpu, struct pci_info *info)
{
	(void)gpu;
	*info = (struct pci_info){ "0000:00:0B.0", .slot = 0xb, .id = "00000000:00:0B.0" };
	return SUCCESS;
}

int nvmlDeviceGetUtilizationRates(void *gpu, uint32_t rates[2])
{
	(void)gpu;
	rates[0] = 70;
	return getenv("NVML_OLD") ? UNSUPPORTED : SUCCESS;
}

/* Two that count, a stale one, and one that is out of range. */
int nvmlDeviceGetProcessUtilization(void *gpu, struct process_sample *samples, uint32_t *count,
				    uint64_t since_us)
{
	(void)gpu;
	samples[0] = (struct process_sample){ 1, since_us + 1, .sm = 30 };
	samples[1] = (struct process_sample){ 2, since_us + 1, .sm = 10 };
	samples[2] = (struct process_sample){ 3, since_us - 1, .sm = 20 };
	samples[3] = (struct process_sample){ 4, since_us + 1, .sm = 999 };
	*count = 4;
	return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void *gpu, uint32_t *count, uint32_t *first_pid)
{
	(void)gpu;
	*first_pid = strtoul(getenv("NVML_PID") ?: "0", NULL, 10);
	*count = *first_pid != 0;
	return SUCCESS;
}
