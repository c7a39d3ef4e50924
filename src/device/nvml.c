#include "device/nvml.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/lock.h"
#include "device/pci.h"

#define POLL_INTERVAL_US 250000
#define MAX_GPUS 256
#define MAX_PROCESSES 1024

/* These mirror the library's binary interface, so that the build needs no header of NVIDIA's. */
enum {
	NVML_SUCCESS = 0,
	NVML_NOT_FOUND = 6
};

struct pci_info {
	char legacy_id[16];
	uint32_t domain, bus, slot, device_id, subsystem_id;
	char id[32];
};

struct utilization {
	uint32_t gpu, memory;
};

struct process_sample {
	uint32_t pid;
	uint64_t time_us;
	uint32_t sm, memory, encoder, decoder;
};

struct process_info {
	uint32_t pid;
	uint64_t memory;
	uint32_t gpu_instance, compute_instance;
};

/* The last three may be missing. */
struct api {
	int (*init)(void);
	int (*shutdown)(void);
	int (*count)(uint32_t *count);
	int (*handle)(uint32_t index, void **gpu);
	int (*pci_info)(void *gpu, struct pci_info *info);
	int (*utilization)(void *gpu, struct utilization *rates);
	int (*process_samples)(void *gpu, struct process_sample *samples, uint32_t *count,
			       uint64_t since_us);
	int (*processes)(void *gpu, uint32_t *count, struct process_info *infos);
};

struct nvml {
	pthread_mutex_t lock; /* over `gpus` */
	int references;	      /* the thread's and the owner's; the last to leave frees it */
	nvml_gpus gpus;
};

void nvml_gpus_deinit(nvml_gpus *gpus)
{
	vec_for_each(gpu, gpus)
		vec_free(&gpu->pids);
	vec_free(gpus);
}

/* The library is never unloaded, since it starts threads of its own. */
static bool load_api(struct api *api)
{
	void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);

	if (!library)
		return false;
	*api = (struct api){
		dlsym(library, "nvmlInit_v2"),
		dlsym(library, "nvmlShutdown"),
		dlsym(library, "nvmlDeviceGetCount_v2"),
		dlsym(library, "nvmlDeviceGetHandleByIndex_v2"),
		dlsym(library, "nvmlDeviceGetPciInfo_v3"),
		dlsym(library, "nvmlDeviceGetUtilizationRates"),
		dlsym(library, "nvmlDeviceGetProcessUtilization"),
		dlsym(library, "nvmlDeviceGetComputeRunningProcesses_v3"),
	};
	dlclose(library);
	return api->init && api->shutdown && api->count && api->handle && api->pci_info;
}

static double sum_process_samples(const struct api *api, void *gpu)
{
	struct process_sample samples[MAX_PROCESSES];
	uint64_t since_us = (clock_now_ns() + clock_epoch_offset_ns() - NS_PER_S) / 1000;
	uint32_t count = MAX_PROCESSES;
	int rc = api->process_samples(gpu, samples, &count, since_us);
	double sum = 0;

	if (rc != NVML_SUCCESS)
		return rc == NVML_NOT_FOUND ? 0 : -1;
	for (size_t i = 0; i < count && i < MAX_PROCESSES; i++)
		if (samples[i].time_us > since_us && samples[i].sm <= 100)
			sum += samples[i].sm;
	return sum < 100 ? sum : 100;
}

/* Negative if it is not told, as under MIG. */
static double read_percent(const struct api *api, void *gpu)
{
	struct utilization rates;

	if (api->utilization && api->utilization(gpu, &rates) == NVML_SUCCESS && rates.gpu <= 100)
		return rates.gpu;
	return api->process_samples ? sum_process_samples(api, gpu) : -1;
}

static void poll_gpu(struct nvml *nvml, const struct api *api, uint32_t index)
{
	struct process_info processes[MAX_PROCESSES];
	uint32_t count = MAX_PROCESSES;
	struct pci_info pci = { 0 };
	void *handle;

	if (api->handle(index, &handle) != NVML_SUCCESS ||
	    api->pci_info(handle, &pci) != NVML_SUCCESS)
		return;
	double percent = read_percent(api, handle);

	if (!api->processes || api->processes(handle, &count, processes) != NVML_SUCCESS)
		count = 0;
	pci.id[sizeof(pci.id) - 1] = '\0';
	uint64_t address = pci_parse_address(pci.id);
	WITH_LOCK(&nvml->lock);
	struct nvml_gpu *gpu = vec_slot(&nvml->gpus, index);

	gpu->pci_address =
		address != NO_PCI_ADDRESS ? address : pci_address(pci.domain, pci.bus, pci.slot, 0);
	gpu->percent_sum += percent >= 0 ? percent : 0;
	gpu->readings += percent >= 0;
	gpu->pids.count = 0;
	for (size_t i = 0; i < count && i < MAX_PROCESSES; i++)
		vec_push(&gpu->pids, processes[i].pid);
}

static bool is_wanted(struct nvml *nvml)
{
	return __atomic_load_n(&nvml->references, __ATOMIC_ACQUIRE) > 1;
}

static void *run(void *context)
{
	struct nvml *nvml = context;
	struct api api;
	uint32_t count = 0;

	if (load_api(&api) && api.init() == NVML_SUCCESS) {
		api.count(&count);
		for (; is_wanted(nvml); usleep(POLL_INTERVAL_US))
			for (uint32_t i = 0; i < count && i < MAX_GPUS && is_wanted(nvml); i++)
				poll_gpu(nvml, &api, i);
		api.shutdown();
	}
	nvml_stop(nvml);
	return NULL;
}

struct nvml *nvml_start(void)
{
	struct nvml *nvml = xmalloc(sizeof(*nvml));
	pthread_t thread;

	*nvml = (struct nvml){ PTHREAD_MUTEX_INITIALIZER, .references = 2 };
	if (pthread_create(&thread, NULL, run, nvml) == 0)
		pthread_detach(thread);
	else
		nvml->references = 1;
	return nvml;
}

void nvml_stop(struct nvml *nvml)
{
	if (!nvml || __atomic_sub_fetch(&nvml->references, 1, __ATOMIC_ACQ_REL))
		return;
	nvml_gpus_deinit(&nvml->gpus);
	free(nvml);
}

void nvml_read(struct nvml *nvml, nvml_gpus *gpus)
{
	WITH_LOCK(&nvml->lock);

	nvml_gpus_deinit(gpus);
	vec_for_each(gpu, &nvml->gpus) {
		struct nvml_gpu copy = *gpu;

		copy.pids = (vec_u32){ 0 };
		vec_for_each(pid, &gpu->pids)
			vec_push(&copy.pids, *pid);
		vec_push(gpus, copy);
	}
}
