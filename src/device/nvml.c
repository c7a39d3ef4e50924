#include "device/nvml.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/lock.h"
#include "device/nvml_path.h"

#define POLL_INTERVAL_NS (250 * NS_PER_MS)
#define FIRST_RETRY_NS NS_PER_S
#define LONGEST_RETRY_NS (600 * NS_PER_S)
#define MAX_GPUS 256
#define MAX_PROCESSES 1024

/* These mirror the library's binary interface, so that the build needs no header of NVIDIA's. */
enum {
	NVML_SUCCESS = 0,
	NVML_NOT_SUPPORTED = 3,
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

/* An entry of a list of processes starts with the pid. */
#define ENTRY_SIZE 24
#define LONG_ENTRY_SIZE 32

/* NVML has a list for each kind of context. */
static const char *const context_kinds[] = { "Compute", "Graphics", "MPSCompute" };

struct list_call {
	int (*call)(void *gpu, uint32_t *count, void *entries);
	bool is_v3;
};

/* The first five must be there. */
struct api {
	int (*init)(void);
	int (*shutdown)(void);
	int (*count)(uint32_t *count);
	int (*handle)(uint32_t index, void **gpu);
	int (*pci_info)(void *gpu, struct pci_info *info);
	int (*driver_version)(char *text, uint32_t size);
	int (*utilization)(void *gpu, struct utilization *rates);
	int (*process_samples)(void *gpu, struct process_sample *samples, uint32_t *count,
			       uint64_t since_us);
	struct list_call lists[ARRAY_SIZE(context_kinds)];
	char version[80]; /* the driver's; "" if unknown */
};

struct nvml {
	char *host_root; /* for nvml_path_on_host(); NULL if our pid 1 is not the host's */

	pthread_mutex_t lock; /* over the rest */
	pthread_cond_t changed;
	int references;	   /* the thread's and the owner's; the last to leave frees it */
	uint64_t asked_ns; /* a round is wanted that begins no earlier */
	struct nvml_answer answer;
};

void nvml_answer_deinit(struct nvml_answer *answer)
{
	vec_for_each(gpu, &answer->gpus)
		vec_free(&gpu->pids);
	vec_free(&answer->gpus);
	*answer = (struct nvml_answer){ 0 };
}

static void copy_answer(struct nvml_answer *to, const struct nvml_answer *from)
{
	struct nvml_answer answer = { from->time_ns, .has_our_pids = from->has_our_pids };

	vec_for_each(gpu, &from->gpus) {
		struct nvml_gpu copy = *gpu;

		copy.pids = (vec_u32){ 0 };
		vec_for_each(pid, &gpu->pids)
			vec_push(&copy.pids, *pid);
		vec_push(&answer.gpus, copy);
	}
	nvml_answer_deinit(to);
	*to = answer;
}

/* The _v3 calls tell no more than the _v2 calls, whose entries have always had one size. */
static struct list_call find_list_call(void *library, const char *kind)
{
	AUTO_FREE char *v2 = xasprintf("nvmlDeviceGet%sRunningProcesses_v2", kind);
	AUTO_FREE char *v3 = xasprintf("nvmlDeviceGet%sRunningProcesses_v3", kind);
	void *call = dlsym(library, v2);

	return (struct list_call){ call ?: dlsym(library, v3), .is_v3 = !call };
}

/* The library is never unloaded, since it starts threads of its own. */
static bool init_library(struct api *api, const char *path)
{
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);

	if (!library)
		return false;
	*api = (struct api){
		.init = dlsym(library, "nvmlInit_v2"),
		.shutdown = dlsym(library, "nvmlShutdown"),
		.count = dlsym(library, "nvmlDeviceGetCount_v2"),
		.handle = dlsym(library, "nvmlDeviceGetHandleByIndex_v2"),
		.pci_info = dlsym(library, "nvmlDeviceGetPciInfo_v3"),
		.driver_version = dlsym(library, "nvmlSystemGetDriverVersion"),
		.utilization = dlsym(library, "nvmlDeviceGetUtilizationRates"),
		.process_samples = dlsym(library, "nvmlDeviceGetProcessUtilization"),
	};
	for (size_t i = 0; i < ARRAY_SIZE(context_kinds); i++)
		api->lists[i] = find_list_call(library, context_kinds[i]);
	dlclose(library);
	return api->init && api->shutdown && api->count && api->handle && api->pci_info &&
	       api->init() == NVML_SUCCESS;
}

static bool init_any_library(struct api *api, const char *host_root)
{
	if (init_library(api, "libnvidia-ml.so.1"))
		return true;
	AUTO_FREE char *path = host_root ? nvml_path_on_host(host_root) : NULL;

	return path && init_library(api, path);
}

static bool is_since(const struct api *api, const char *version)
{
	return strverscmp(api->version, version) >= 0;
}

/* The driver turns pids into the caller's since 535.113, and in its betas since 535.43.24. */
static bool tells_our_pids(const struct api *api)
{
	return is_since(api, "535.113") || (is_since(api, "535.43.24") && !is_since(api, "535.44"));
}

static size_t entry_size(const struct api *api, const struct list_call *list)
{
	return list->is_v3 && is_since(api, "535.43") && !is_since(api, "535.98") ? LONG_ENTRY_SIZE
										  : ENTRY_SIZE;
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

/* Returns whether the list is whole. A GPU need not support all kinds of context. */
static bool list_processes(const struct api *api, void *gpu, vec_u32 *pids)
{
	_Alignas(8) uint32_t words[(size_t)MAX_PROCESSES * LONG_ENTRY_SIZE / sizeof(uint32_t)];
	bool is_told = false;

	for (size_t kind = 0; kind < ARRAY_SIZE(api->lists); kind++) {
		const struct list_call *list = &api->lists[kind];
		uint32_t count = MAX_PROCESSES;
		int rc = list->call ? list->call(gpu, &count, words) : NVML_NOT_SUPPORTED;

		if (rc == NVML_NOT_SUPPORTED)
			continue;
		if (rc != NVML_SUCCESS)
			return false;
		is_told = true;
		for (size_t i = 0; i < count && i < MAX_PROCESSES; i++)
			vec_push(pids, words[i * entry_size(api, list) / sizeof(*words)]);
	}
	return is_told;
}

static void poll_gpu(const struct api *api, uint32_t index, struct nvml_gpu *gpu)
{
	struct pci_info pci = { 0 };
	void *handle;

	gpu->pids.count = 0;
	gpu->has_pids = false;
	if (api->handle(index, &handle) != NVML_SUCCESS ||
	    api->pci_info(handle, &pci) != NVML_SUCCESS)
		return;
	pci.id[sizeof(pci.id) - 1] = '\0';
	uint64_t address = pci_parse_address(pci.id);
	double percent = read_percent(api, handle);

	gpu->pci_address =
		address != NO_PCI_ADDRESS ? address : pci_address(pci.domain, pci.bus, pci.slot, 0);
	gpu->percent_sum += percent >= 0 ? percent : 0;
	gpu->readings += percent >= 0;
	gpu->has_pids = list_processes(api, handle, &gpu->pids);
}

/* Call it with the lock held. Returns false once the time has come. */
static bool await_change(struct nvml *nvml, uint64_t until_ns)
{
	uint64_t now_ns = clock_now_ns();

	if (now_ns >= until_ns)
		return false;
	struct timespec time = clock_deadline(until_ns - now_ns);

	pthread_cond_clockwait(&nvml->changed, &nvml->lock, CLOCK_MONOTONIC, &time);
	return true;
}

/* Rests until it is asked, or for this long. Returns whether it is still wanted. */
static bool answer_and_rest(struct nvml *nvml, const struct nvml_answer *answer, uint64_t rest_ns)
{
	uint64_t until_ns = clock_now_ns() + rest_ns;
	WITH_LOCK(&nvml->lock);

	copy_answer(&nvml->answer, answer);
	pthread_cond_broadcast(&nvml->changed);
	while (nvml->references > 1 && nvml->asked_ns <= answer->time_ns &&
	       await_change(nvml, until_ns))
		continue;
	return nvml->references > 1;
}

/* The GPU Operator starts the driver's daemons before it puts the library in place. */
static bool init_with_retries(struct nvml *nvml, struct api *api)
{
	for (uint64_t rest_ns = FIRST_RETRY_NS;; rest_ns = MIN(2 * rest_ns, LONGEST_RETRY_NS)) {
		struct nvml_answer none = { .time_ns = clock_now_ns() };

		if (init_any_library(api, nvml->host_root))
			return true;
		if (!answer_and_rest(nvml, &none, rest_ns))
			return false;
	}
}

static void poll_while_wanted(struct nvml *nvml, const struct api *api)
{
	SCOPED(nvml_answer_deinit)
	struct nvml_answer answer = { .has_our_pids = tells_our_pids(api) };
	uint32_t count = 0;

	api->count(&count);
	for (uint32_t i = 0; i < count && i < MAX_GPUS; i++)
		vec_push(&answer.gpus, (struct nvml_gpu){ .pci_address = NO_PCI_ADDRESS });
	do {
		answer.time_ns = clock_now_ns();
		for (uint32_t i = 0; i < answer.gpus.count; i++)
			poll_gpu(api, i, &answer.gpus.items[i]);
	} while (answer_and_rest(nvml, &answer, POLL_INTERVAL_NS));
}

static void *run(void *context)
{
	struct nvml *nvml = context;
	struct api api;

	if (init_with_retries(nvml, &api)) {
		if (api.driver_version)
			api.driver_version(api.version, sizeof(api.version) - 1);
		poll_while_wanted(nvml, &api);
		api.shutdown();
	}
	nvml_stop(nvml);
	return NULL;
}

struct nvml *nvml_start(const struct inventory *inventory)
{
	struct nvml *nvml = xmalloc(sizeof(*nvml));
	pthread_t thread;

	*nvml = (struct nvml){
		.host_root = inventory->has_host_pids ? xstrdup(inventory->root) : NULL,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.references = 2,
	};
	if (pthread_create(&thread, NULL, run, nvml) == 0)
		pthread_detach(thread);
	else
		nvml->references = 1;
	return nvml;
}

/* Returns whether the other has left too. */
static bool leave(struct nvml *nvml)
{
	WITH_LOCK(&nvml->lock);

	pthread_cond_broadcast(&nvml->changed);
	return !--nvml->references;
}

void nvml_stop(struct nvml *nvml)
{
	if (!nvml || !leave(nvml))
		return;
	nvml_answer_deinit(&nvml->answer);
	free(nvml->host_root);
	free(nvml);
}

void nvml_ask(struct nvml *nvml, uint64_t timeout_ns)
{
	uint64_t now_ns = clock_now_ns();
	WITH_LOCK(&nvml->lock);

	/* Without a library there is nothing to hurry for. */
	if (nvml->answer.time_ns && !nvml->answer.gpus.count)
		return;
	nvml->asked_ns = now_ns;
	pthread_cond_broadcast(&nvml->changed);
	while (nvml->answer.time_ns < now_ns && await_change(nvml, now_ns + timeout_ns))
		continue;
}

void nvml_read(struct nvml *nvml, struct nvml_answer *answer)
{
	if (!nvml)
		return;
	WITH_LOCK(&nvml->lock);

	if (answer->time_ns != nvml->answer.time_ns)
		copy_answer(answer, &nvml->answer);
}
