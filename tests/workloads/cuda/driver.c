/* libcuda.so.1. One thread at a time may use a stream. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

#include "imitation.h"

#define INVALID_DEVICE 101
#define INVALID_HANDLE 400
#define LAUNCH_LATENCY_NS 5000

struct imitation imitation;

static _Atomic uint32_t last_correlation;
static _Atomic int64_t all_free_ns;

int cuInit(unsigned int flags)
{
	const char *path = getenv("CUDA_INJECTION64_PATH");
	void *library = path && *path ? dlopen(path, RTLD_NOW) : NULL;

	last_correlation = setting("IMITATION_FIRST_ID");
	if (library) {
		int (*inject)(void) = dlsym(library, "InitializeInjection");

		imitation.is_injecting = true;
		forbid(!inject || inject() != 1, "an injection that fails");
		imitation.is_injecting = false;
		dlclose(library);
	}
	return flags != 0;
}

int cuDeviceGet(int *device, int ordinal)
{
	forbid(imitation.is_injecting, "a call of the driver while it initialises");
	*device = 100 + ordinal;
	return ordinal < DEVICE_COUNT ? 0 : INVALID_DEVICE;
}

int cuDeviceGetName(char *name, int size, int device)
{
	snprintf(name, size, "Imitation %d", device - 100);
	return 0;
}

int cuDeviceGetPCIBusId(char *bus, int size, int device)
{
	snprintf(bus, size, "00F0:%02X:00.0", 0x3a + device - 100);
	return 0;
}

int cuDeviceGetUuid_v2(uint8_t *uuid, int device)
{
	memset(uuid, 0xa0 + device - 100, 16);
	return 0;
}

static void submit(const struct work *work, struct stream *stream, uint32_t correlation)
{
	if (stream->capture) {
		stream->capture->nodes[stream->capture->count++] = *work;
		return;
	}
	int64_t start_ns = now_by(CLOCK_MONOTONIC) + LAUNCH_LATENCY_NS, all_ns = all_free_ns;

	if (start_ns < stream->free_ns)
		start_ns = stream->free_ns;
	stream->free_ns = start_ns + work->duration_ns;
	while (all_ns < stream->free_ns &&
	       !atomic_compare_exchange_weak(&all_free_ns, &all_ns, stream->free_ns)) {
	}
	if (imitation.on_work)
		imitation.on_work(work, stream, start_ns, correlation);
}

static void wait_until(int64_t time_ns)
{
	struct timespec until = { time_ns / 1000000000, time_ns % 1000000000 };

	while (now_by(CLOCK_MONOTONIC) < time_ns)
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

struct call {
	uint32_t id;
	const void *arguments[2];
	struct stream *stream;
	const struct work *works;
	int count, result;
	bool waits;
};

static int make(struct call call)
{
	uint32_t correlation = ++last_correlation;

	if (imitation.on_call)
		imitation.on_call(call.id, 0, call.arguments, &call.result, correlation);
	for (int i = 0; i < call.count; i++)
		submit(&call.works[i], call.stream, correlation);
	if (call.waits)
		wait_until(call.stream ? call.stream->free_ns : all_free_ns);
	if (imitation.on_call)
		imitation.on_call(call.id, 1, call.arguments, &call.result, correlation);
	return call.result;
}

static int launch(uint32_t id, const void *first, const void *second, const struct kernel *kernel,
		  struct stream *stream)
{
	if (!kernel)
		return make((struct call){ id, { first, second }, .result = INVALID_HANDLE });
	struct work work = { KERNEL, kernel->name, .duration_ns = kernel->duration_ns };

	return make((struct call){ id, { first, second }, stream, &work, 1 });
}

static int move(uint32_t id, struct work work, struct stream *stream)
{
	return make(
		(struct call){ id, { 0 }, stream, &work, 1, .waits = id == ID_cuMemcpyDtoH_v2 });
}

int cuLaunchKernel(const struct kernel *kernel, struct stream *stream)
{
	return launch(ID_cuLaunchKernel, kernel, NULL, kernel, stream);
}

int cuLaunchKernel_ptsz(const struct kernel *kernel, struct stream *stream)
{
	return launch(ID_cuLaunchKernel_ptsz, kernel, NULL, kernel, stream);
}

int cuLaunchKernelEx(struct stream *stream, const struct kernel *kernel)
{
	return launch(ID_cuLaunchKernelEx, stream, kernel, kernel, stream);
}

int cuLaunchSomethingNew(const struct kernel *kernel, struct stream *stream)
{
	return launch(ID_cuLaunchSomethingNew, kernel, NULL, kernel, stream);
}

int cuLaunchHostFunc(struct stream *stream)
{
	return make((struct call){ ID_cuLaunchHostFunc, { stream } });
}

int cuMemAlloc_v2(void)
{
	return make((struct call){ ID_cuMemAlloc_v2 });
}

int cuMemcpyHtoDAsync_v2(int64_t bytes, struct stream *stream)
{
	return move(ID_cuMemcpyHtoDAsync_v2, (struct work){ COPY, NULL, 1, 2, 3, bytes }, stream);
}

int cuMemcpyDtoH_v2(int64_t bytes, struct stream *stream)
{
	return move(ID_cuMemcpyDtoH_v2, (struct work){ COPY, NULL, 2, 3, 1, bytes }, stream);
}

int cuMemcpyPeerAsync(int64_t bytes, struct stream *stream)
{
	return move(ID_cuMemcpyPeerAsync, (struct work){ PEER_COPY, NULL, 10, 3, 3, bytes },
		    stream);
}

int cuMemsetD8Async(int64_t bytes, struct stream *stream)
{
	return move(ID_cuMemsetD8Async, (struct work){ MEMSET, NULL, 0, 0, 3, bytes }, stream);
}

int cuStreamBeginCapture_v2(struct stream *stream, struct graph *graph)
{
	graph->count = 0;
	stream->capture = graph;
	return make((struct call){ ID_cuStreamBeginCapture_v2 });
}

int cuStreamEndCapture(struct stream *stream)
{
	stream->capture = NULL;
	return make((struct call){ ID_cuStreamEndCapture });
}

int cuGraphLaunch(const struct graph *graph, struct stream *stream)
{
	return make(
		(struct call){ ID_cuGraphLaunch, { graph }, stream, graph->nodes, graph->count });
}

int cuStreamSynchronize(struct stream *stream)
{
	return make((struct call){ ID_cuStreamSynchronize, .stream = stream, .waits = true });
}

int cuCtxSynchronize(void)
{
	return make((struct call){ ID_cuCtxSynchronize, .waits = true });
}
