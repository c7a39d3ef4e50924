/* The layer's entry points, and its versions of the calls that launch or wait. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "shim/opencl/opencl.h"

cl_icd_dispatch next;
static cl_icd_dispatch layer;

struct call {
	struct command command;
	cl_event *event; /* the application's, or else the command's own */
};

/* Returns where the driver is to put the event. `name` is an offset in the channel. */
static cl_event *begin(struct call *call, cl_command_queue handle, uint32_t name, cl_event *event)
{
	const struct queue *queue = queue_find(handle);

	call->event = NULL;
	if (!queue || queue->device < 0)
		return event;
	call->command = (struct command){
		.launch = launch_begin(API_OPENCL, name),
		.operation = { .name = name, .stream = queue->stream, .device = queue->device },
	};
	call->event = event ?: &call->command.event;
	return call->event;
}

static cl_int end(struct call *call, cl_int error, bool has_waited)
{
	if (error)
		return error;
	if (call->event) {
		call->command.returned_ns = read_clock(CLOCK_MONOTONIC);
		if (call->event != &call->command.event) {
			call->command.event = *call->event;
			next.clRetainEvent(*call->event);
		}
		commands_add(&call->command);
	} else {
		channel_count_loss(SHIM_DROPPED, 1);
	}
	if (has_waited)
		commands_after_wait();
	return CL_SUCCESS;
}

/* By name and not by handle, since pyopencl makes a new one for each launch. */
static uint32_t kernel_name(cl_kernel kernel)
{
	char text[1024];
	size_t size;

	if (!next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof(text), text, NULL))
		return channel_name(text);
	if (next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, 0, NULL, &size))
		return 0;
	char *longer = malloc(size);
	uint32_t name = 0;

	if (longer && !next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, size, longer, NULL))
		name = channel_name(longer);
	free(longer);
	return name;
}

#define LIST(...) __VA_ARGS__
#define TO_DEVICE channel_name("Memcpy HtoD")
#define TO_HOST channel_name("Memcpy DtoH")
#define ON_DEVICE channel_name("Memcpy DtoD")
#define FILL channel_name("Memset")
#define MAP channel_name("Map")
#define UNMAP channel_name("Unmap")
#define MIGRATE channel_name("Migrate")

typedef const size_t *sizes;

/* The function, its operation's name, whether it waits, and what lies between queue and events. */
/* clang-format off */
#define ENQUEUES(X) \
X(NDRangeKernel, kernel_name(a), false, (cl_kernel a, cl_uint b, sizes c, sizes d, sizes e), (a, b, c, d, e)) \
X(Task, kernel_name(a), false, (cl_kernel a), (a)) \
X(NativeKernel, channel_name("Native kernel"), false, \
  (void (*a)(void *), void *b, size_t c, cl_uint d, const cl_mem *e, const void **f), (a, b, c, d, e, f)) \
X(ReadBuffer, TO_HOST, b, (cl_mem a, cl_bool b, size_t c, size_t d, void *e), (a, b, c, d, e)) \
X(WriteBuffer, TO_DEVICE, b, (cl_mem a, cl_bool b, size_t c, size_t d, const void *e), (a, b, c, d, e)) \
X(CopyBuffer, ON_DEVICE, false, (cl_mem a, cl_mem b, size_t c, size_t d, size_t e), (a, b, c, d, e)) \
X(FillBuffer, FILL, false, (cl_mem a, const void *b, size_t c, size_t d, size_t e), (a, b, c, d, e)) \
X(ReadBufferRect, TO_HOST, b, \
  (cl_mem a, cl_bool b, sizes c, sizes d, sizes e, size_t f, size_t g, size_t h, size_t i, void *j), \
  (a, b, c, d, e, f, g, h, i, j)) \
X(WriteBufferRect, TO_DEVICE, b, \
  (cl_mem a, cl_bool b, sizes c, sizes d, sizes e, size_t f, size_t g, size_t h, size_t i, const void *j), \
  (a, b, c, d, e, f, g, h, i, j)) \
X(CopyBufferRect, ON_DEVICE, false, \
  (cl_mem a, cl_mem b, sizes c, sizes d, sizes e, size_t f, size_t g, size_t h, size_t i), \
  (a, b, c, d, e, f, g, h, i)) \
X(ReadImage, TO_HOST, b, (cl_mem a, cl_bool b, sizes c, sizes d, size_t e, size_t f, void *g), \
  (a, b, c, d, e, f, g)) \
X(WriteImage, TO_DEVICE, b, (cl_mem a, cl_bool b, sizes c, sizes d, size_t e, size_t f, const void *g), \
  (a, b, c, d, e, f, g)) \
X(CopyImage, ON_DEVICE, false, (cl_mem a, cl_mem b, sizes c, sizes d, sizes e), (a, b, c, d, e)) \
X(CopyImageToBuffer, ON_DEVICE, false, (cl_mem a, cl_mem b, sizes c, sizes d, size_t e), (a, b, c, d, e)) \
X(CopyBufferToImage, ON_DEVICE, false, (cl_mem a, cl_mem b, size_t c, sizes d, sizes e), (a, b, c, d, e)) \
X(FillImage, FILL, false, (cl_mem a, const void *b, sizes c, sizes d), (a, b, c, d)) \
X(UnmapMemObject, UNMAP, false, (cl_mem a, void *b), (a, b)) \
X(MigrateMemObjects, MIGRATE, false, (cl_uint a, const cl_mem *b, cl_mem_migration_flags c), (a, b, c)) \
X(SVMMemcpy, channel_name("Memcpy SVM"), a, (cl_bool a, void *b, const void *c, size_t d), (a, b, c, d)) \
X(SVMMemFill, FILL, false, (void *a, const void *b, size_t c, size_t d), (a, b, c, d)) \
X(SVMMap, MAP, a, (cl_bool a, cl_map_flags b, void *c, size_t d), (a, b, c, d)) \
X(SVMUnmap, UNMAP, false, (void *a), (a)) \
X(SVMMigrateMem, MIGRATE, false, (cl_uint a, const void **b, sizes c, cl_mem_migration_flags d), (a, b, c, d))

/* These return a pointer, and their error through a last parameter. */
#define MAPS(X) \
X(MapBuffer, (cl_mem a, cl_bool b, cl_map_flags c, size_t d, size_t e), (a, b, c, d, e)) \
X(MapImage, (cl_mem a, cl_bool b, cl_map_flags c, sizes d, sizes e, size_t *f, size_t *g), \
  (a, b, c, d, e, f, g))
/* clang-format on */

#define DEFINE_ENQUEUE(function, name, waits, parameters, arguments)                               \
	static cl_int enqueue_##function(cl_command_queue queue, LIST parameters, cl_uint count,   \
					 const cl_event *after, cl_event *event)                   \
	{                                                                                          \
		if (!shim_is_awake(API_OPENCL))                                                    \
			return next.clEnqueue##function(queue, LIST arguments, count, after,       \
							event);                                    \
		struct call call;                                                                  \
                                                                                                   \
		event = begin(&call, queue, name, event);                                          \
		return end(&call,                                                                  \
			   next.clEnqueue##function(queue, LIST arguments, count, after, event),   \
			   waits);                                                                 \
	}

#define DEFINE_MAP(function, parameters, arguments)                                                \
	static void *enqueue_##function(cl_command_queue queue, LIST parameters, cl_uint count,    \
					const cl_event *after, cl_event *event, cl_int *error_out) \
	{                                                                                          \
		if (!shim_is_awake(API_OPENCL))                                                    \
			return next.clEnqueue##function(queue, LIST arguments, count, after,       \
							event, error_out);                         \
		struct call call;                                                                  \
		cl_int own_error, *error = error_out ?: &own_error;                                \
                                                                                                   \
		event = begin(&call, queue, MAP, event);                                           \
		void *mapped = next.clEnqueue##function(queue, LIST arguments, count, after,       \
							event, error);                             \
                                                                                                   \
		end(&call, *error, b);                                                             \
		return mapped;                                                                     \
	}

ENQUEUES(DEFINE_ENQUEUE)
MAPS(DEFINE_MAP)

static cl_int finish(cl_command_queue queue)
{
	if (shim_modes[API_OPENCL] != MODE_AWAKE)
		return next.clFinish(queue); /* a tail call, which leaves no frame */
	cl_int error = next.clFinish(queue);

	commands_after_wait();
	return error;
}

static cl_int wait_for_events(cl_uint count, const cl_event *events)
{
	if (shim_modes[API_OPENCL] != MODE_AWAKE)
		return next.clWaitForEvents(count, events);
	cl_int error = next.clWaitForEvents(count, events);

	commands_after_wait();
	return error;
}

static void fill_layer(void)
{
#define FILL_IN(function, ...) layer.clEnqueue##function = enqueue_##function;
	ENQUEUES(FILL_IN)
	MAPS(FILL_IN)
	layer.clFinish = finish;
	layer.clWaitForEvents = wait_for_events;
	queues_fill_layer(&layer);
}

/* The shim's thread calls the loader, which the application might otherwise unload. */
static void keep_loaded(const void *address)
{
	Dl_info info;

	if (dladdr(address, &info))
		dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

EXPORT cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void *param_value,
			     size_t *param_value_size_ret)
{
	cl_layer_api_version version = CL_LAYER_API_VERSION_100;

	if (param_name != CL_LAYER_API_VERSION ||
	    (param_value && param_value_size < sizeof(version)))
		return CL_INVALID_VALUE;
	if (param_value)
		memcpy(param_value, &version, sizeof(version));
	if (param_value_size_ret)
		*param_value_size_ret = sizeof(version);
	return CL_SUCCESS;
}

/*
 * A process can have two loaders, since some packages bring their own. The first one's functions
 * serve both: they only pass a call to the driver that made its object.
 */
EXPORT cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
			  cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret)
{
	const size_t needed =
		offsetof(cl_icd_dispatch, clEnqueueSVMMigrateMem) / sizeof(void *) + 1;

	if (num_entries < needed || target_dispatch->clFinish == finish)
		return CL_INVALID_VALUE;
	if (!layer.clFinish) {
		memcpy(&next, target_dispatch, needed * sizeof(void *));
		keep_loaded(__builtin_return_address(0));
		/* Without a channel the table stays empty, and all calls pass it by. */
		if (shim_add(&opencl_front_end))
			fill_layer();
	}
	*num_entries_ret = needed;
	*layer_dispatch_ret = &layer;
	return CL_SUCCESS;
}
