/*
 * Stands in for libnvidia-ml.so.1 of the driver NVML_DRIVER. GPU 0, at 0000:00:0b.0, is 70% busy;
 * with NVML_OLD that is told by process only. GPU 1, at 0000:00:0a.0, does not tell. NVML_HANG
 * never ends. Each line of the file "contexts" is KIND GPU PID HOST_PID. Built with ONLY_V3, it
 * lacks the older calls.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	SUCCESS = 0,
	UNSUPPORTED = 3
};

static int gpus[2] = { 0, 1 };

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

static const char *driver(void)
{
	return getenv("NVML_DRIVER") ?: "580.95.05";
}

static bool is_since(const char *version)
{
	return strverscmp(driver(), version) >= 0;
}

int nvmlSystemGetDriverVersion(char *text, uint32_t size)
{
	snprintf(text, size, "%s", driver());
	return SUCCESS;
}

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
	*count = 2;
	return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(uint32_t index, void **gpu)
{
	*gpu = &gpus[index];
	return SUCCESS;
}

int nvmlDeviceGetPciInfo_v3(const int *gpu, struct pci_info *info)
{
	*info = *gpu ? (struct pci_info){ "0000:00:0A.0", .slot = 0xa, .id = "00000000:00:0A.0" }
		     : (struct pci_info){ "0000:00:0B.0", .slot = 0xb, .id = "00000000:00:0B.0" };
	return SUCCESS;
}

int nvmlDeviceGetUtilizationRates(const int *gpu, uint32_t rates[2])
{
	rates[0] = 70;
	return *gpu || getenv("NVML_OLD") ? UNSUPPORTED : SUCCESS;
}

/* Two that count, a stale one, and one that is out of range. */
int nvmlDeviceGetProcessUtilization(const int *gpu, struct process_sample *samples, uint32_t *count,
				    uint64_t since_us)
{
	if (*gpu)
		return UNSUPPORTED;
	samples[0] = (struct process_sample){ 1, since_us + 1, .sm = 30 };
	samples[1] = (struct process_sample){ 2, since_us + 1, .sm = 10 };
	samples[2] = (struct process_sample){ 3, since_us - 1, .sm = 20 };
	samples[3] = (struct process_sample){ 4, since_us + 1, .sm = 999 };
	*count = 4;
	return SUCCESS;
}

static int list(const char *kind, int gpu, uint32_t *count, char *entries, size_t entry_size)
{
	FILE *file = fopen("contexts", "re");
	char line[80];

	*count = 0;
	while (file && fgets(line, sizeof(line), file)) {
		char *at = line + strcspn(line, " ");

		if (strncmp(line, kind, at - line) != 0 || strtol(at, &at, 10) != gpu)
			continue;
		uint32_t pid = strtoul(at, &at, 10), host_pid = strtoul(at, &at, 10);
		char *entry = memset(entries + entry_size * (*count)++, 0xff, entry_size);

		memcpy(entry, is_since("535.113") ? &pid : &host_pid, sizeof(pid));
	}
	if (file)
		fclose(file);
	return SUCCESS;
}

#define LIST_CALL(kind, version, entry_size)                                                       \
	int nvmlDeviceGet##kind##RunningProcesses_##version(const int *gpu, uint32_t *count,       \
							    char *entries)                         \
	{                                                                                          \
		return list(#kind, *gpu, count, entries, entry_size);                              \
	}

#define V3_ENTRY_SIZE (is_since("535.43") && !is_since("535.98") ? 32 : 24)

LIST_CALL(Compute, v3, V3_ENTRY_SIZE)
LIST_CALL(Graphics, v3, V3_ENTRY_SIZE)
LIST_CALL(MPSCompute, v3, V3_ENTRY_SIZE)
#ifndef ONLY_V3
LIST_CALL(Compute, v2, 24)
LIST_CALL(Graphics, v2, 24)
LIST_CALL(MPSCompute, v2, 24)
#endif
