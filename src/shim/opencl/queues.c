#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shim/opencl/opencl.h"

#define MAX_PLATFORMS 64

/* From cl_khr_pci_bus_info and cl_khr_device_uuid, which older headers lack. */
#define DEVICE_PCI_BUS_INFO 0x410f
#define DEVICE_UUID 0x106a

/* An entry is never removed. It serves the next queue that gets its address. */
static struct queue *_Atomic buckets[1024];
static _Atomic uint32_t last_stream;

static cl_device_id whole_device(cl_device_id id)
{
	cl_device_id parent;

	while (!next.clGetDeviceInfo(id, CL_DEVICE_PARENT_DEVICE, sizeof(parent), &parent, NULL) &&
	       parent && parent != id)
		id = parent;
	return id;
}

/* Its place among the devices of all platforms, or -1. */
static int device_ordinal(cl_device_id id)
{
	cl_platform_id platforms[MAX_PLATFORMS];
	cl_device_id ids[CHANNEL_DEVICES];
	cl_uint platform_count, count;
	int ordinal = 0;

	if (next.clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count))
		return -1;
	for (cl_uint p = 0; p < platform_count && p < MAX_PLATFORMS; p++) {
		if (next.clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, CHANNEL_DEVICES, ids,
					&count))
			continue;
		for (cl_uint d = 0; d < count && d < CHANNEL_DEVICES; d++, ordinal++) {
			if (ids[d] == id)
				return ordinal;
		}
	}
	return -1;
}

static int add_device(cl_device_id id)
{
	int ordinal = device_ordinal(id);
	struct channel_device device = { .api = API_OPENCL, .ordinal = ordinal };
	char model[1024];
	cl_uint pci[4];
	uint8_t uuid[16];

	if (ordinal < 0)
		return -1;
	if (!next.clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof(model), model, NULL))
		memcpy(device.model, model, strnlen(model, sizeof(device.model) - 1));
	if (!next.clGetDeviceInfo(id, DEVICE_PCI_BUS_INFO, sizeof(pci), pci, NULL))
		snprintf(device.bus, sizeof(device.bus), "%04x:%02x:%02x.%x", pci[0], pci[1] & 0xff,
			 pci[2] & 0xff, pci[3] & 0xf);
	if (!next.clGetDeviceInfo(id, DEVICE_UUID, sizeof(uuid), uuid, NULL))
		channel_format_uuid(&device, uuid);
	return channel_add_device(&device);
}

static struct queue *_Atomic *bucket_of(cl_command_queue handle)
{
	return &buckets[scramble((uintptr_t)handle) % COUNT_OF(buckets)];
}

static struct queue *look_up(cl_command_queue handle)
{
	struct queue *queue = *bucket_of(handle);

	while (queue && queue->handle != handle)
		queue = queue->older;
	return queue;
}

static struct queue *add_queue(cl_command_queue handle, cl_device_id device_id)
{
	struct queue *known = look_up(handle), *queue = known ?: calloc(1, sizeof(*queue));

	if (!queue)
		return NULL;
	queue->device = add_device(whole_device(device_id));
	queue->device_id = device_id;
	queue->hides_profiling = false;
	if (!known) {
		queue->handle = handle;
		queue->stream = ++last_stream;
		while (!atomic_compare_exchange_weak(bucket_of(handle), &queue->older, queue)) {
		}
	}
	return queue;
}

/* An extension's function can make a queue behind the layer's back, even at a known address. */
const struct queue *queue_find(cl_command_queue handle)
{
	const struct queue *queue = look_up(handle);
	cl_device_id id;

	if (next.clGetCommandQueueInfo(handle, CL_QUEUE_DEVICE, sizeof(id), &id, NULL))
		return NULL;
	return queue && queue->device_id == id ? queue : add_queue(handle, id);
}

static cl_command_queue made_as_asked(cl_command_queue handle, cl_device_id device)
{
	if (handle)
		add_queue(handle, device);
	return handle;
}

/* Returns false if it has released the queue, since it cannot hide the change. */
static bool made_with_profiling(cl_command_queue handle, cl_device_id device,
				const cl_queue_properties *asked, size_t asked_size)
{
	struct queue *queue = handle ? add_queue(handle, device) : NULL;

	if (!queue) {
		if (handle)
			next.clReleaseCommandQueue(handle);
		return false;
	}
	queue->hides_profiling = true;
	queue->asked_size = asked_size;
	if (asked)
		memcpy(queue->asked, asked, asked_size);
	return true;
}

static cl_command_queue create_queue(cl_context context, cl_device_id device,
				     cl_command_queue_properties flags, cl_int *error)
{
	if (!(flags & CL_QUEUE_PROFILING_ENABLE)) {
		cl_command_queue handle = next.clCreateCommandQueue(
			context, device, flags | CL_QUEUE_PROFILING_ENABLE, error);

		if (made_with_profiling(handle, device, NULL, 0))
			return handle;
	}
	return made_as_asked(next.clCreateCommandQueue(context, device, flags, error), device);
}

static cl_command_queue create_queue_with_list(cl_context context, cl_device_id device,
					       const cl_queue_properties *asked, cl_int *error)
{
	cl_queue_properties list[COUNT_OF(((struct queue *)0)->asked)] = { 0 }, *flags = NULL;
	size_t count = 0;

	/* It leaves room for one more pair, and the end. */
	for (; asked && asked[count] && count + 5 <= COUNT_OF(list); count += 2) {
		memcpy(&list[count], &asked[count], 2 * sizeof(*list));
		if (list[count] == CL_QUEUE_PROPERTIES)
			flags = &list[count + 1];
	}
	if (!flags) {
		list[count] = CL_QUEUE_PROPERTIES;
		flags = &list[count + 1];
	}
	if (!(asked && asked[count]) &&
	    !(*flags & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE))) {
		*flags |= CL_QUEUE_PROFILING_ENABLE;
		cl_command_queue handle =
			next.clCreateCommandQueueWithProperties(context, device, list, error);

		if (made_with_profiling(handle, device, asked,
					asked ? (count + 1) * sizeof(*list) : 0))
			return handle;
	}
	return made_as_asked(next.clCreateCommandQueueWithProperties(context, device, asked, error),
			     device);
}

static cl_int get_queue_info(cl_command_queue handle, cl_command_queue_info which, size_t size,
			     void *value, size_t *size_out)
{
	const struct queue *queue = look_up(handle);
	bool hides = queue && queue->hides_profiling;
	size_t ignored;

	if (hides && which == CL_QUEUE_PROPERTIES_ARRAY &&
	    !next.clGetCommandQueueInfo(handle, which, 0, NULL, &ignored)) {
		if (value && size < queue->asked_size)
			return CL_INVALID_VALUE;
		if (value)
			memcpy(value, queue->asked, queue->asked_size);
		if (size_out)
			*size_out = queue->asked_size;
		return CL_SUCCESS;
	}
	cl_int error = next.clGetCommandQueueInfo(handle, which, size, value, size_out);

	if (!error && hides && which == CL_QUEUE_PROPERTIES && value)
		*(cl_command_queue_properties *)value &= ~CL_QUEUE_PROFILING_ENABLE;
	return error;
}

static cl_int get_profiling_info(cl_event event, cl_profiling_info which, size_t size, void *value,
				 size_t *size_out)
{
	cl_command_queue handle;

	if (!next.clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof(handle), &handle, NULL)) {
		const struct queue *queue = look_up(handle);

		if (queue && queue->hides_profiling)
			return CL_PROFILING_INFO_NOT_AVAILABLE;
	}
	return next.clGetEventProfilingInfo(event, which, size, value, size_out);
}

void queues_fill_layer(cl_icd_dispatch *layer)
{
	layer->clCreateCommandQueue = create_queue;
	layer->clCreateCommandQueueWithProperties = create_queue_with_list;
	layer->clGetCommandQueueInfo = get_queue_info;
	layer->clGetEventProfilingInfo = get_profiling_info;
}
