/*
 * Events are polled, by the shim's thread and after the application's own waits. A callback would
 * come too late for a process that exits after its wait, and changes how some drivers submit work.
 */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "shim/opencl/opencl.h"

#define POOL_SIZE 16384

struct pending {
	struct command command;
	struct pending *link;
	_Atomic bool is_used;
	bool is_allocated;
};

static struct pending pool[POOL_SIZE];
static _Atomic uint32_t pool_cursor;
static struct pending *_Atomic arrivals; /* the newest first */

/* Whoever sets this has the variables below it. */
static _Atomic bool is_collecting;
static struct pending *oldest, **list_end = &oldest;
static struct device_clock {
	bool is_known;
	int64_t offset_ns; /* CLOCK_MONOTONIC less the device's clock */
} clocks[CHANNEL_DEVICES];

/* Only a queue that is deeper than the pool needs malloc(). */
static struct pending *take_pending(void)
{
	struct pending *pending = &pool[pool_cursor++ % POOL_SIZE];

	if (!atomic_exchange(&pending->is_used, true))
		return pending;
	pending = malloc(sizeof(*pending));
	if (pending)
		pending->is_allocated = true;
	return pending;
}

void commands_add(const struct command *command)
{
	struct pending *pending = shim_modes[API_OPENCL] == MODE_AWAKE ? take_pending() : NULL;

	if (!pending) {
		channel_count_loss(SHIM_DROPPED, 1);
		next.clReleaseEvent(command->event);
		return;
	}
	pending->command = *command;
	pending->link = arrivals;
	while (!atomic_compare_exchange_weak(&arrivals, &pending->link, pending)) {
	}
}

static void take_arrivals(void)
{
	struct pending *newest = atomic_exchange(&arrivals, NULL);

	for (struct pending *pending = newest, *older; pending; pending = older) {
		older = pending->link;
		pending->link = *list_end;
		*list_end = pending;
	}
	if (newest)
		list_end = &newest->link;
}

static void remove_pending(struct pending **place)
{
	struct pending *pending = *place;

	*place = pending->link;
	if (!*place)
		list_end = place;
	next.clReleaseEvent(pending->command.event);
	if (pending->is_allocated)
		free(pending);
	else
		atomic_store_explicit(&pending->is_used, false, memory_order_release);
}

/* 0 if it is not known. */
static int64_t event_time(cl_event event, cl_profiling_info which)
{
	cl_ulong time_ns;

	if (next.clGetEventProfilingInfo(event, which, sizeof(time_ns), &time_ns, NULL))
		return 0;
	return time_ns < INT64_MAX / 2 ? time_ns : 0;
}

/*
 * A device has a clock of its own, by which a command is queued during its launching call. The
 * offset moves only as far as that demands, so that commands keep their distances.
 */
static int64_t clock_offset(const struct command *command, int64_t start_ns, int64_t end_ns)
{
	struct device_clock *clock = &clocks[command->operation.device];
	int64_t queued_ns = event_time(command->event, CL_PROFILING_COMMAND_QUEUED);
	bool has_queued = queued_ns && queued_ns <= start_ns;
	int64_t least = command->launch.time_ns - (has_queued ? queued_ns : start_ns);
	int64_t most = read_clock(CLOCK_MONOTONIC) - end_ns;

	if (has_queued && command->returned_ns - queued_ns < most)
		most = command->returned_ns - queued_ns;
	clock->offset_ns = clock->is_known ? clamp(clock->offset_ns, least, most) : least;
	clock->is_known = true;
	return clock->offset_ns;
}

/* Returns false if it has not finished. */
static bool write_command(struct command *command)
{
	cl_int status;

	if (next.clGetEventInfo(command->event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(status),
				&status, NULL))
		status = CL_INVALID_EVENT;
	if (status > CL_COMPLETE)
		return false;
	int64_t start_ns = event_time(command->event, CL_PROFILING_COMMAND_START);
	int64_t end_ns = event_time(command->event, CL_PROFILING_COMMAND_END);

	if (status != CL_COMPLETE || !start_ns || end_ns < start_ns) {
		channel_count_loss(SHIM_UNTIMED, 1);
		return true;
	}
	int64_t offset_ns = clock_offset(command, start_ns, end_ns);

	command->operation.start_ns = start_ns + offset_ns;
	command->operation.end_ns = end_ns + offset_ns;
	channel_write(&command->operation, &command->launch);
	return true;
}

static void begin_collecting(void)
{
	while (atomic_exchange(&is_collecting, true))
		usleep(100);
	take_arrivals();
}

static void collect(enum urgency urgency)
{
	(void)urgency;
	begin_collecting();
	for (struct pending **place = &oldest; *place;) {
		if (write_command(&(*place)->command))
			remove_pending(place);
		else
			place = &(*place)->link;
	}
	is_collecting = false;
}

/* This saves them even from _exit() or a signal. It stops at the first that has not finished. */
void commands_after_wait(void)
{
	if (shim_modes[API_OPENCL] != MODE_AWAKE)
		return;
	int saved_errno = errno;

	if (!atomic_exchange(&is_collecting, true)) {
		take_arrivals();
		while (oldest && write_command(&oldest->command))
			remove_pending(&oldest);
		is_collecting = false;
	}
	shim_flush_if_exiting();
	errno = saved_errno;
}

static bool wake(void)
{
	return true;
}

static void stop(void)
{
	begin_collecting();
	while (oldest) {
		if (!write_command(&oldest->command))
			channel_count_loss(SHIM_DROPPED, 1);
		remove_pending(&oldest);
	}
	is_collecting = false;
}

/* The pending commands are the parent's. Their places in the pool stay taken. */
static bool in_child(void)
{
	arrivals = oldest = NULL;
	list_end = &oldest;
	is_collecting = false;
	return true;
}

const struct front_end opencl_front_end = { API_OPENCL, wake, collect, stop, in_child };
