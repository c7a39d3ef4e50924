/* Takes CUPTI for a lease, watches for another profiler, and gives it back. */
#include <errno.h>

#include "shim/cuda/cuda.h"

/* So many ticks with launches but no buffer, or so many launches, mean that no records come. */
#define SILENT_TICKS 20
#define MORE_THAN_A_BUFFER 5000

/* The devices come first, so that they are known by the first operation. */
static const enum activity_kind kinds[] = { KIND_DEVICE, KIND_KERNEL, KIND_COPY, KIND_MEMSET,
					    KIND_PEER_COPY };

_Atomic enum tracing tracing;

static void *subscriber;
static _Atomic bool is_driver_starting;
static unsigned int silent_ticks;
static bool has_lost_buffers; /* they seem to go to another profiler, until one comes here */

static void disable_kinds(void)
{
	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		cupti.ActivityDisable(kinds[i]);
}

/* CUPTI tells of the devices as the driver starts, and later only if it is asked to. */
static int enable_kinds(void)
{
	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		int error = kinds[i] == KIND_DEVICE && !is_driver_starting
				    ? cupti.ActivityEnableAndDump(kinds[i])
				    : cupti.ActivityEnable(kinds[i]);

		if (error && kinds[i] != KIND_DEVICE) {
			disable_kinds();
			return error;
		}
	}
	return 0;
}

/* cuptiFinalize() would take away more of the cost, but it stalls all threads and can crash. */
static void unsubscribe(void)
{
	tracing = TRACING_OFF;
	calls_disable(subscriber);
	cupti.Unsubscribe(subscriber);
	buffers_release();
}

static bool fail(enum api_state state, int error)
{
	unsubscribe();
	channel_set_state(API_CUDA, state, error);
	return false;
}

static bool wake(void)
{
	size_t dropped_before;

	if (!cupti_subscribe(&subscriber, on_driver_call))
		return false;
	if (!clock_start())
		return fail(API_TAKEN_OVER, 0);
	if (!buffers_init())
		return fail(API_CALL_FAILED, -ENOMEM);
	buffers_release();
	silent_launches = 0;
	silent_ticks = 0;
	has_lost_buffers = false;
	tracing = TRACING_ON;
	int error = calls_enable(subscriber);

	error = error ?: cupti.ActivityRegisterCallbacks(buffers_lend, buffers_take_back);
	if (!error)
		cupti.ActivityGetNumDroppedRecords(NULL, 0, &dropped_before);
	error = error ?: enable_kinds();
	return error ? fail(API_CALL_FAILED, error) : true;
}

static bool keeps_clock(void)
{
	if (tracing == TRACING_ON && !clock_check()) {
		tracing = TRACING_DISPLACED;
		channel_set_state(API_CUDA, API_TAKEN_OVER, 0);
	}
	return tracing == TRACING_ON;
}

/* The clock is checked after the buffers have come, so no record by another one gets through. */
static void flush(uint32_t how, void (*read)(const void *record))
{
	int error = keeps_clock() ? cupti.ActivityFlushAll(how) : 0;
	size_t dropped = 0;

	if (error)
		channel_set_state(API_CUDA, API_CALL_FAILED, error);
	buffers_choose();
	buffers_read(keeps_clock() ? read : records_count_untimed);
	if (tracing == TRACING_ON && !has_lost_buffers &&
	    !cupti.ActivityGetNumDroppedRecords(NULL, 0, &dropped) && dropped) {
		channel_count_loss(SHIM_DROPPED, dropped);
		silent_launches = 0;
	}
}

/*
 * The job launches during a flush too, so only `buffer_calls` tells whether a buffer has come. Of
 * the launches that are counted as lost, one stays in `silent_launches`, to keep the silence going.
 */
static void watch_buffers(bool had_to_come, uint32_t calls_before_flush)
{
	static uint32_t calls_at_last_tick;
	uint32_t silent = silent_launches, calls = buffer_calls;
	bool had_lost = has_lost_buffers;

	silent_ticks = silent && calls == calls_at_last_tick ? silent_ticks + 1 : 0;
	calls_at_last_tick = calls;
	has_lost_buffers = (silent && had_to_come && calls == calls_before_flush) ||
			   silent > MORE_THAN_A_BUFFER || (silent_ticks && had_lost) ||
			   (silent_ticks > SILENT_TICKS && !buffers_are_lent());
	if (has_lost_buffers && atomic_compare_exchange_strong(&silent_launches, &silent, 1))
		channel_count_loss(SHIM_DROPPED, silent - had_lost);
	if (has_lost_buffers != had_lost)
		channel_set_state(API_CUDA, has_lost_buffers ? API_TAKEN_OVER : API_AWAKE, 0);
}

/*
 * A forced flush loses the operations that still run. They lie after the end for the reader that
 * asked, so they are counted only at the next tick, for other readers.
 */
static void collect(enum urgency urgency)
{
	uint32_t calls_before = buffer_calls, silent_before = silent_launches;
	bool forces = urgency != AT_TICK && !has_lost_buffers;

	if (urgency != AT_FLUSH)
		records_count_deferred();
	flush(FLUSH_FINISHED, records_write);
	if (forces)
		flush(FLUSH_FORCED, urgency == AT_FLUSH ? records_write_or_defer : records_write);
	/* What has given no record by now never would, as a launch that a graph has captured. */
	if (urgency == AT_EXIT)
		__atomic_store_n(&channel->last_launch, 0, __ATOMIC_RELAXED);
	if (tracing == TRACING_ON)
		watch_buffers(forces && silent_before, calls_before);
}

/* What another profiler has taken over stays enabled, since it is now that one's. */
static void stop(void)
{
	collect(AT_EXIT);
	if (tracing == TRACING_ON && !has_lost_buffers) {
		disable_kinds();
		flush(FLUSH_FORCED, records_write);
	}
	unsubscribe();
}

/* CUDA does not work in a child, and a flush would hang there. */
static bool in_child(void)
{
	tracing = TRACING_OFF;
	return false;
}

/* The driver calls this from cuInit(), where its own functions must not be called. */
EXPORT int InitializeInjection(void)
{
	static const struct front_end front_end = { API_CUDA, wake, collect, stop, in_child };

	is_driver_starting = true;
	shim_add(&front_end);
	is_driver_starting = false;
	return 1;
}
