/*
 * launches MODE SECONDS: runs one OpenCL kernel from two callers, and prints what each had of the
 * device, in seconds and launches. The modes are:
 *
 *   steps  long launches, each waited for, with work and a nap on the host between them
 *   rapid  more short launches than can have their stacks taken
 *   pair   as steps, on two devices: `forward` has the first, and `update` the second
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "work.h"

#define BATCH 64

static const char *source = "kernel void churn(global uint *cells, uint rounds) {"
			    "  uint cell = cells[get_global_id(0)];"
			    "  for (uint i = 0; i < rounds; i++) cell = cell * cell + i;"
			    "  cells[get_global_id(0)] = cell; }";

struct caller {
	cl_command_queue queue;
	cl_uint rounds;
	cl_event events[BATCH];
	size_t open;
	double seconds;
	long launches;
};

static cl_kernel kernel;
static cl_mem cells;

static void collect(struct caller *caller)
{
	clWaitForEvents(caller->open, caller->events);
	for (; caller->open; caller->open--) {
		cl_event event = caller->events[caller->open - 1];
		cl_ulong start = 0, end = 0;

		clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, 8, &start, NULL);
		clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, 8, &end, NULL);
		clReleaseEvent(event);
		caller->seconds += (double)(end - start) / 1e9;
	}
}

FRAME static void launch(struct caller *caller)
{
	clSetKernelArg(kernel, 1, sizeof(caller->rounds), &caller->rounds);
	if (clEnqueueNDRangeKernel(caller->queue, kernel, 1, NULL, &(size_t){ 16 }, NULL, 0, NULL,
				   &caller->events[caller->open++]))
		exit(2);
	caller->launches++;
}

FRAME static void forward(struct caller *caller)
{
	launch(caller); /* the launch of forward */
	scratch++;
}

FRAME static void update(struct caller *caller)
{
	launch(caller);
	scratch--;
}

FRAME static void prepare_batch(void)
{
	work_for(0.009);
}

FRAME static void await_input(void)
{
	usleep(3000);
}

FRAME static void upload(cl_command_queue queue)
{
	static const cl_uint zeros[16];

	clEnqueueWriteBuffer(queue, cells, CL_TRUE, 0, sizeof(zeros), zeros, 0, NULL, NULL);
}

int main(int argc, char **argv)
{
	cl_platform_id platform;
	cl_device_id devices[2];
	cl_uint count = argc == 3 && !strcmp(argv[1], "pair") ? 2 : 1;

	if (argc != 3 || clGetPlatformIDs(1, &platform, NULL) ||
	    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, devices, NULL))
		return 1;
	int is_rapid = !strcmp(argv[1], "rapid");
	cl_context context = clCreateContext(NULL, count, devices, NULL, NULL, NULL);
	cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
	struct caller first = { .rounds = is_rapid ? 9000 : 300000 };
	struct caller second = { .rounds = first.rounds / 3 };

	first.queue = second.queue =
		clCreateCommandQueue(context, devices[0], CL_QUEUE_PROFILING_ENABLE, NULL);
	if (count == 2)
		second.queue =
			clCreateCommandQueue(context, devices[1], CL_QUEUE_PROFILING_ENABLE, NULL);
	clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
	kernel = clCreateKernel(program, "churn", NULL);
	cells = clCreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, NULL);
	clSetKernelArg(kernel, 0, sizeof(cl_mem), &cells);
	upload(first.queue);
	puts("ready");
	fflush(stdout);

	double until = clock_seconds(CLOCK_MONOTONIC) + strtod(argv[2], NULL);

	do {
		for (int i = 0; is_rapid && i < BATCH / 2; i++) {
			forward(&first);
			update(&second);
			update(&second);
		}
		if (!is_rapid) {
			prepare_batch();
			await_input();
			forward(&first);
			collect(&first);
			update(&second);
		}
		collect(&first);
		collect(&second);
	} while (clock_seconds(CLOCK_MONOTONIC) < until);
	printf("%f %ld %f %ld\n", first.seconds, first.launches, second.seconds, second.launches);
	return 0;
}
