/*
 * An imitation of libcuda (driver.c) and libcupti (cupti.c). Its devices do no work: an operation
 * only takes its time in its stream. It shares no declaration with the shim, and aborts where the
 * real libraries would hang or crash.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define DEVICE_COUNT 2

/* Of the driver's calls. The last is one that no version has yet. */
#define CALLS(X)                                                                                   \
	X(cuCtxSynchronize, 17)                                                                    \
	X(cuStreamSynchronize, 126)                                                                \
	X(cuMemAlloc_v2, 243)                                                                      \
	X(cuMemcpyHtoDAsync_v2, 277)                                                               \
	X(cuMemcpyDtoH_v2, 278)                                                                    \
	X(cuMemsetD8Async, 216)                                                                    \
	X(cuLaunchKernel, 307)                                                                     \
	X(cuMemcpyPeerAsync, 319)                                                                  \
	X(cuLaunchKernel_ptsz, 442)                                                                \
	X(cuStreamEndCapture, 497)                                                                 \
	X(cuGraphLaunch, 514)                                                                      \
	X(cuLaunchHostFunc, 527)                                                                   \
	X(cuStreamBeginCapture_v2, 539)                                                            \
	X(cuLaunchKernelEx, 652)                                                                   \
	X(cuLaunchSomethingNew, 1500)

#define CALL_ID(name, id) ID_##name = id,
enum {
	CALLS(CALL_ID)
};

struct kernel {
	const char *name;
	int64_t duration_ns;
};

/* As CUPTI numbers them. */
enum {
	COPY = 1,
	MEMSET = 2,
	DEVICE = 8,
	KERNEL = 10,
	PEER_COPY = 22
};

struct work {
	int kind;
	const char *name;
	uint8_t direction, source, target;
	int64_t duration_ns;
};

struct graph {
	int count;
	struct work nodes[1024];
};

struct stream {
	int device;
	uint32_t id;
	int64_t free_ns;       /* by CLOCK_MONOTONIC */
	struct graph *capture; /* or NULL */
};

/* The driver. Copies and memsets take a nanosecond for each byte. */
int cuInit(unsigned int flags);
int cuDeviceGetUuid_v2(uint8_t *uuid, int device);
int cuMemAlloc_v2(void);
int cuLaunchKernel(const struct kernel *kernel, struct stream *stream);
int cuLaunchKernel_ptsz(const struct kernel *kernel, struct stream *stream);
int cuLaunchKernelEx(struct stream *stream, const struct kernel *kernel);
int cuLaunchSomethingNew(const struct kernel *kernel, struct stream *stream);
int cuLaunchHostFunc(struct stream *stream);
int cuMemcpyHtoDAsync_v2(int64_t bytes, struct stream *stream);
int cuMemcpyDtoH_v2(int64_t bytes, struct stream *stream);
int cuMemcpyPeerAsync(int64_t bytes, struct stream *stream);
int cuMemsetD8Async(int64_t bytes, struct stream *stream);
int cuStreamBeginCapture_v2(struct stream *stream, struct graph *graph);
int cuStreamEndCapture(struct stream *stream);
int cuGraphLaunch(const struct graph *graph, struct stream *stream);
int cuStreamSynchronize(struct stream *stream);
int cuCtxSynchronize(void);

/* What libcupti sets in the driver, and what a workload sets to get faults. */
extern struct imitation {
	void (*on_call)(uint32_t id, uint32_t site, const void *arguments, const int *result,
			uint32_t correlation);
	void (*on_work)(const struct work *work, const struct stream *stream, int64_t start_ns,
			uint32_t correlation);
	long untimed, reversed, dropped, uncorrelated; /* so many of the next records */
	_Atomic bool is_injecting;
	int64_t clock_step_ns; /* until now, the wall clock was so far behind */
} imitation;

static inline int64_t now_by(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static inline void forbid(bool is_so, const char *what)
{
	if (is_so) {
		fprintf(stderr, "Forbidden: %s\n", what);
		abort();
	}
}

/* From the environment, or 0. */
static inline long setting(const char *name)
{
	return strtol(getenv(name) ?: "0", NULL, 10);
}
