/*
 * The memory that the shim shares with ctprof: a sealed memfd, which the shim makes as it is
 * loaded. The shim never waits for a reader, and any number of them may read at once. Neither side
 * trusts what the other has written. A job keeps its shim for as long as it runs, so a change here
 * needs a new CHANNEL_VERSION.
 */
#pragma once

#include <stdint.h>

#include "marker.h"

#define SHIM_NAME "libctprof-gpu" /* how the name of the library's file starts */
#define CHANNEL_NAME "ctprof-gpu" /* of the memfd, and of the thread */
#define CHANNEL_MAGIC 0x7570672d666f7270
#define CHANNEL_VERSION 1

/*
 * Names an abstract SOCK_SEQPACKET socket. If root or its own user listens there, a new shim sends
 * its memfd there with one int, and is awake from its first launch, for LEASE_MS.
 */
#define RECORDER_VARIABLE "CTPROF_GPU_RECORDER"

/* If this is 0, the shim makes no marker. It is for a seccomp filter that forbids prctl(). */
#define STACKS_VARIABLE "CTPROF_GPU_STACKS"

#define LEASE_MS 5000
#define CHANNEL_RECORDS (1u << 17)
#define CHANNEL_NAMES_SIZE (16u << 20)
#define CHANNEL_DEVICES 256
#define CHANNEL_CLASSES 4096
#define MAX_OPERATION_NAME 16384 /* bytes, with the NUL. A longer name is cut */
#define ALWAYS_MARK (1u << 16)

enum gpu_api {
	API_CUDA,
	API_OPENCL,
	API_COUNT,
};

/* Of one API. From API_TAKEN on, these say why it gives no operations. */
enum api_state {
	API_UNUSED, /* the process has not initialised it */
	API_ASLEEP,
	API_AWAKE,
	API_TAKEN,	 /* another profiler holds it */
	API_TAKEN_OVER,	 /* another profiler has changed its clock or its buffers since */
	API_NO_LIBRARY,	 /* no usable libcupti; `error` is the version of one that was found */
	API_CALL_FAILED, /* `error` is the API's code, or a negative errno */
	API_STATE_COUNT,
};

/* Operations that gave no record, or an incomplete one. */
enum shim_loss {
	SHIM_DROPPED,	/* by the API, or for lack of memory */
	SHIM_UNTIMED,	/* its times were missing or reversed */
	SHIM_UNMATCHED, /* it has a record, but without its launch */
	SHIM_LOSS_COUNT,
};

struct channel_device {
	char bus[32];	/* a PCI address such as 0000:3b:00.0, or "" */
	char uuid[48];	/* as text, or "" */
	char model[96]; /* the shim ends all three with a NUL */
	uint32_t api;
	uint32_t ordinal; /* within its API in this process; in OpenCL, over all platforms */
};

/* One operation. Times are by the process's CLOCK_MONOTONIC. */
struct channel_record {
	/* Its position + 1, written last. It is 0 while the rest is being written. */
	uint64_t sequence;
	uint64_t start_ns, end_ns;
	uint64_t launch_ns; /* this and the next three are 0 if the launch is not known */
	uint64_t launch_id; /* never 0, and unique in the process. A graph's operations share one */
	uint32_t tid;	    /* in the process's own pid namespace */
	uint16_t class;	    /* an index in `chances`; equal for launches of the same kernel */
	uint8_t is_marked;  /* its launch made a marker */
	uint8_t device;	    /* an index in `devices` */
	uint32_t name;	    /* an offset in `names`. It may be mangled */
	uint32_t stream;
	uint64_t unused;
};

struct channel {
	uint64_t magic; /* written last */
	uint32_t version;

	/*
	 * A reader writes for how many more milliseconds it wants the shim awake, and wakes this
	 * futex. The shim takes the number, and leaves 0.
	 */
	uint32_t lease_ms;

	/* A reader raises the first, and wakes the futex. The shim forces out all, and copies it.
	 */
	uint32_t flushes_asked, flushes_done;

	uint32_t naps; /* how often a lease has run out */
	uint32_t device_count;
	struct {
		uint32_t state; /* enum api_state */
		int32_t error;
	} apis[API_COUNT];
	uint64_t losses[SHIM_LOSS_COUNT];
	uint64_t launches; /* since the start, while awake */

	/* CLOCK_REALTIME less CLOCK_MONOTONIC, kept fresh while awake: it tells a time namespace.
	 */
	int64_t clock_offset_ns;

	/* Its id, as they rise by one; or 0 once all launches are accounted for. */
	uint64_t last_launch;

	_Alignas(64) uint64_t head; /* the position of the next record. Writers add to it first */

	/* A reader sets how many launches of each class in ALWAYS_MARK get a marker. 0 means all.
	 */
	_Alignas(64) uint32_t chances[CHANNEL_CLASSES];
	struct channel_device devices[CHANNEL_DEVICES];

	/* By position modulo their count, so the oldest are overwritten. */
	_Alignas(4096) struct channel_record records[CHANNEL_RECORDS];

	/* Each ends with a NUL, and never changes. Offset 0 is "", for when there is no more room.
	 */
	char names[CHANNEL_NAMES_SIZE];
};
