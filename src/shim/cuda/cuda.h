/* The CUDA front end. The driver loads it as it initialises, and it uses CUPTI only while awake. */
#pragma once

#include <sys/mman.h>

#include "shim/cuda/abi.h"
#include "shim/shim.h"

/* Zeroes, which take memory only once they are written. NULL if there is no room. */
static inline void *map_zeroes(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

/* library.c */

#define FUNCTION_POINTER(name, ...) int (*name)(__VA_ARGS__);
extern struct cupti_functions {
	CUPTI_FUNCTIONS(FUNCTION_POINTER)
} cupti;
extern struct driver_functions {
	DRIVER_FUNCTIONS(FUNCTION_POINTER)
} driver; /* all NULL if one is missing */

/* Finds the libraries, and subscribes. If it fails, it has called channel_set_state(). */
bool cupti_subscribe(void **subscriber, api_callback *callback);

/* calls.c: the driver's calls that launch, and their launches by CUPTI's correlation id. */

api_callback on_driver_call;

/* Returns 0, CUPTI's error, or a negative errno. */
int calls_enable(void *subscriber);
void calls_disable(void *subscriber);

bool calls_find_launch(uint32_t correlation, struct launch *launch);

/* buffers.c: the memory that CUPTI fills. Its callbacks only pass that on to the shim's thread. */

buffer_request buffers_lend;
buffer_return buffers_take_back;

bool buffers_init(void);
bool buffers_are_lent(void);

/* Chooses those that are back. Then the next function reads them, and makes them free. */
void buffers_choose(void);
void buffers_read(void (*read)(const void *record));

/* Discards those that are back, and gives their memory to the system. */
void buffers_release(void);

/* How often CUPTI has asked for a buffer, or given one back. */
extern _Atomic uint32_t buffer_calls;

/* Kernels and graphs that were launched since the last of those. */
extern _Atomic uint32_t silent_launches;
extern _Atomic bool is_silent; /* since the last launch began */

/* clock.c: CUPTI's clock is the whole process's, and another profiler may replace it. */

/* These return false if it does not count nanoseconds. */
bool clock_start(void);
bool clock_check(void);

/* To CLOCK_MONOTONIC. Returns false if the times cannot be right. `launch` may be NULL. */
bool clock_convert(uint64_t start, uint64_t end, const struct launch *launch,
		   struct operation *operation);

/* records.c */

void records_write(const void *record);

/* For a forced flush, where a record without an end may be of an operation that still runs. */
void records_write_or_defer(const void *record);
void records_count_deferred(void);

/* For records by a clock that is not known. */
void records_count_untimed(const void *record);

/* tracing.c */

enum tracing {
	TRACING_OFF,
	TRACING_ON,
	TRACING_DISPLACED, /* by another profiler, so that launches are only counted */
};
extern _Atomic enum tracing tracing;
