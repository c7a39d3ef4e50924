/* Uses OpenCL in the ways that a layer must get right. See steps.h. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include "steps.h"

#define SIZE 1024

static cl_device_id devices[2];
static cl_uint device_count;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_kernel stir;
static cl_mem data;
static cl_event gate;
static char host[SIZE];
static const size_t one = 1;

static void check(cl_int error)
{
	if (error) {
		fprintf(stderr, "OpenCL's error %d\n", error);
		abort();
	}
}

static cl_kernel make_kernel(const char *name, cl_uint turns)
{
	cl_kernel kernel = clCreateKernel(program, name, NULL);

	check(clSetKernelArg(kernel, 0, sizeof(data), &data));
	check(clSetKernelArg(kernel, 1, sizeof(turns), &turns));
	return kernel;
}

STEP void start(long turns)
{
	const char *source =
		"kernel void stir(global uint *x, uint turns) { while (turns--) *x = *x * *x + turns; }"
		"kernel void rare(global uint *x, uint turns) { *x += turns; }";
	cl_platform_id platform;

	check(clGetPlatformIDs(1, &platform, NULL));
	check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 2, devices, &device_count));
	context = clCreateContext(NULL, device_count, devices, NULL, NULL, NULL);
	program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
	check(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
	data = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, SIZE, host, NULL);
	queue = clCreateCommandQueue(context, devices[0], 0, NULL);
	stir = make_kernel("stir", turns);
}

static void enqueue(cl_command_queue on, cl_kernel kernel, cl_event *event)
{
	check(clEnqueueNDRangeKernel(on, kernel, 1, NULL, &one, NULL, !!gate, gate ? &gate : NULL,
				     event));
}

STEP void launch(long count)
{
	while (count--)
		enqueue(queue, stir, NULL);
	if (!gate)
		check(clFinish(queue));
}

STEP void launch_rare(long count)
{
	while (count--) {
		cl_kernel kernel = make_kernel("rare", 1);

		enqueue(queue, kernel, NULL);
		check(clReleaseKernel(kernel));
	}
	check(clFinish(queue));
}

/* It waits without a call that waits. */
STEP void launch_and_poll(long count)
{
	while (count--) {
		cl_event event;
		cl_int status;

		enqueue(queue, stir, &event);
		check(clFlush(queue));
		do
			check(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS,
					     sizeof(status), &status, NULL));
		while (status > CL_COMPLETE && !usleep(10));
		check(clReleaseEvent(event));
	}
}

/* Prints the nanoseconds of its kernels on the last device, by their own events. */
STEP void launch_timed(long count)
{
	const cl_queue_properties list[] = { CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0 };
	cl_command_queue own =
		clCreateCommandQueueWithProperties(context, devices[device_count - 1], list, NULL);
	cl_ulong total = 0, from, to;

	while (count--) {
		cl_event event;

		enqueue(own, stir, &event);
		check(clWaitForEvents(1, &event));
		check(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, 8, &from, NULL));
		check(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, 8, &to, NULL));
		check(clReleaseEvent(event));
		total += to - from;
	}
	check(clReleaseCommandQueue(own));
	printf("%lu", total);
}

static void *launcher(void *count)
{
	cl_command_queue own = clCreateCommandQueueWithProperties(context, devices[0], NULL, NULL);

	for (long i = 0; i < (long)count; i++) {
		enqueue(own, stir, NULL);
		if (i % 7 == 0)
			check(clFinish(own));
	}
	check(clFinish(own));
	return NULL;
}

STEP void launch_in_threads(long count)
{
	in_threads(launcher, count);
}

static void launch_batch(void)
{
	launch(PACED_BATCH);
}

STEP void paced(long batches)
{
	pace(batches, launch_batch);
}

/* Launches wait for it, until it gets a status. */
STEP void close_gate(UNUSED long number)
{
	gate = clCreateUserEvent(context, NULL);
}

STEP void open_gate(long status)
{
	check(clSetUserEventStatus(gate, status));
	gate = NULL;
	clFinish(queue);
}

static void native(UNUSED void *arguments)
{
}

#define CALL(function, ...) check(clEnqueue##function(queue, __VA_ARGS__, 0, NULL, NULL))

/* Prints a sum of what arrives on the host. */
STEP void every_command(UNUSED long number)
{
	const cl_image_format format = { CL_RGBA, CL_UNSIGNED_INT8 };
	const cl_image_desc shape = { CL_MEM_OBJECT_IMAGE2D, 8, 8 };
	const size_t origin[3] = { 0 }, region[3] = { 8, 8, 1 };
	const cl_uint color[4] = { 1, 2, 3, 4 };
	cl_mem other = clCreateBuffer(context, 0, SIZE, NULL, NULL);
	cl_mem image = clCreateImage(context, 0, &format, &shape, NULL, NULL);
	cl_mem copy = clCreateImage(context, 0, &format, &shape, NULL, NULL);
	void *shared = clSVMAlloc(context, 0, SIZE, 0), *mapped;
	unsigned int sum = 0;
	size_t pitch;

	memset(host, 7, SIZE);
	CALL(WriteBuffer, data, CL_TRUE, 0, SIZE, host);
	CALL(WriteBufferRect, data, CL_FALSE, origin, origin, region, 0, 0, 0, 0, host);
	CALL(WriteImage, image, CL_TRUE, origin, region, 0, 0, host);
	CALL(Task, stir);
	CALL(NativeKernel, native, host, 1, 0, NULL, NULL);
	CALL(FillBuffer, data, color, 4, 16, 32);
	CALL(FillImage, image, color, origin, region);
	CALL(SVMMemFill, shared, color, 4, SIZE);
	CALL(CopyBuffer, data, other, 0, 0, SIZE);
	CALL(CopyBufferRect, data, other, origin, origin, region, 0, 0, 0, 0);
	CALL(CopyImage, image, copy, origin, origin, region);
	CALL(CopyImageToBuffer, copy, other, origin, region, 512);
	CALL(CopyBufferToImage, data, image, 0, origin, region);
	CALL(MigrateMemObjects, 1, &other, 0);
	CALL(SVMMigrateMem, 1, (const void **)&shared, NULL, 0);
	mapped = clEnqueueMapBuffer(queue, other, CL_TRUE, CL_MAP_READ, 0, SIZE, 0, NULL, NULL,
				    NULL);
	CALL(UnmapMemObject, other, mapped);
	mapped = clEnqueueMapImage(queue, image, CL_TRUE, CL_MAP_READ, origin, region, &pitch, NULL,
				   0, NULL, NULL, NULL);
	CALL(UnmapMemObject, image, mapped);
	CALL(SVMMap, CL_TRUE, CL_MAP_READ, shared, SIZE);
	CALL(SVMUnmap, shared);
	CALL(ReadBuffer, other, CL_FALSE, 0, SIZE, host);
	CALL(SVMMemcpy, CL_FALSE, host + 1000, shared, 8);
	CALL(ReadBufferRect, other, CL_FALSE, origin, origin, region, 0, 0, 0, 0, host + 800);
	CALL(ReadImage, image, CL_TRUE, origin, region, 0, 0, host + 100);
	for (int i = 0; i < SIZE; i++)
		sum = 31 * sum + host[i];
	printf("%u", sum);
}

static void describe_queue(cl_command_queue own)
{
	cl_queue_properties flags, list[8];
	cl_event event;
	cl_ulong time;
	size_t size;

	check(clGetCommandQueueInfo(own, CL_QUEUE_PROPERTIES, sizeof(flags), &flags, NULL));
	check(clGetCommandQueueInfo(own, CL_QUEUE_PROPERTIES_ARRAY, sizeof(list), list, &size));
	printf("flags %lu, list", flags);
	for (size_t i = 0; i < size / sizeof(*list); i++)
		printf(" %lu", list[i]);
	enqueue(own, stir, &event);
	check(clFinish(own));
	printf(", times %d; ",
	       clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, 8, &time, NULL));
	check(clReleaseEvent(event));
	check(clReleaseCommandQueue(own));
}

/* Prints what an application can tell of its queues, and the errors of wrong calls. */
STEP void describe(UNUSED long number)
{
	cl_queue_properties list[] = { CL_QUEUE_PROPERTIES, 0, 0 };
	cl_int error = 0;

	for (list[1] = 0; list[1] < 4; list[1]++) {
		describe_queue(clCreateCommandQueue(context, devices[0], list[1], NULL));
		describe_queue(clCreateCommandQueueWithProperties(context, devices[0], list, NULL));
	}
	describe_queue(clCreateCommandQueueWithProperties(context, devices[0], NULL, NULL));
	describe_queue(clCreateCommandQueueWithProperties(context, devices[0], list + 2, NULL));
	list[0] = 12345;
	clCreateCommandQueueWithProperties(context, devices[0], list, &error);
	printf("%d %d %d ", error,
	       clEnqueueReadBuffer(queue, data, CL_TRUE, SIZE, 1, host, 0, NULL, NULL),
	       clEnqueueNDRangeKernel(NULL, stir, 1, NULL, &one, NULL, 0, NULL, NULL));
	clEnqueueMapBuffer(queue, data, CL_TRUE, CL_MAP_READ, 0, 2 * SIZE, 0, NULL, NULL, &error);
	printf("%d", error);
}

int main(UNUSED int argc, char **argv)
{
	static const struct step steps[] = {
		{ "start", start },
		{ "launch", launch },
		{ "paced", paced },
		{ "rare", launch_rare },
		{ "poll", launch_and_poll },
		{ "timed", launch_timed },
		{ "threads", launch_in_threads },
		{ "close_gate", close_gate },
		{ "open_gate", open_gate },
		{ "every_command", every_command },
		{ "describe", describe },
		{ 0 },
	};

	return run_steps(steps, argv);
}
