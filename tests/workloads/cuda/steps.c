/* A CUDA program for the imitation. See ../steps.h. The step `totals` prints the truth as JSON. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

#include "../steps.h"
#include "imitation.h"

#define MICROSECOND 1000LL

static struct stream streams[] = { { 0, 7 }, { 0, 13 }, { 1, 21 } };
static struct graph graph;
static int64_t graph_ns;
static struct kernel gemm = { "_Z4gemmIfEvPT_i" }, tiny = { "tiny", MICROSECOND };
static const struct kernel all_reduce = { "ncclDevKernel_AllReduce_Sum_f32_RING_LL",
					  100 * MICROSECOND };

static struct {
	long operations;
	int64_t forward, update, replay, transfer, communicate;
} truth;

STEP void start(UNUSED long number)
{
	cuInit(0);
}

STEP void launch(long count)
{
	for (long i = 0; i < count; i++) {
		errno = EDOM;
		cuLaunchKernel(&tiny, &streams[0]);
		forbid(errno != EDOM, "a change of errno");
	}
	truth.operations += count;
	cuStreamSynchronize(&streams[0]);
}

static void launch_batch(void)
{
	for (int i = 0; i < PACED_BATCH; i++)
		cuLaunchKernel(&tiny, &streams[0]);
}

STEP void paced(long batches)
{
	pace(batches, launch_batch);
}

/* It does not wait for it. */
STEP void launch_long(long milliseconds)
{
	cuLaunchKernel(&(struct kernel){ "long", milliseconds * 1000 * MICROSECOND }, &streams[1]);
}

STEP void launch_long_name(long length)
{
	char *name = memset(calloc(1, length + 1), 'n', length);

	cuLaunchKernel(&(struct kernel){ name, 1 }, &streams[0]);
}

STEP void synchronize(UNUSED long number)
{
	cuCtxSynchronize();
}

/* The same kernel in each way, and calls that give no operation. */
STEP void every_call(UNUSED long number)
{
	cuLaunchKernel(&tiny, &streams[0]);
	cuLaunchKernel_ptsz(&tiny, &streams[0]);
	cuLaunchKernelEx(&streams[1], &tiny);
	cuLaunchSomethingNew(&tiny, &streams[2]);
	cuLaunchHostFunc(&streams[0]);
	cuMemAlloc_v2();
	cuCtxSynchronize();
}

STEP void fail_to_launch(UNUSED long number)
{
	cuLaunchKernel(NULL, &streams[0]);
}

STEP int64_t multiply(int64_t duration_ns)
{
	gemm.duration_ns = duration_ns;
	cuLaunchKernel(&gemm, &streams[0]);
	truth.operations++;
	return duration_ns;
}

STEP void forward(void)
{
	truth.forward += multiply(1500 * MICROSECOND);
}

STEP void update(void)
{
	truth.update += multiply(500 * MICROSECOND);
}

STEP void transfer(void)
{
	cuMemcpyHtoDAsync_v2(40 * MICROSECOND, &streams[1]);
	cuMemsetD8Async(10 * MICROSECOND, &streams[1]);
	cuMemcpyPeerAsync(30 * MICROSECOND, &streams[1]);
	cuMemcpyDtoH_v2(20 * MICROSECOND, &streams[1]);
	truth.operations += 4;
	truth.transfer += 100 * MICROSECOND;
}

STEP void communicate(void)
{
	cuLaunchKernelEx(&streams[2], &all_reduce);
	truth.operations++;
	truth.communicate += all_reduce.duration_ns;
}

STEP void capture(long kernels)
{
	cuStreamBeginCapture_v2(&streams[2], &graph);
	for (long i = 0; i < kernels; i++)
		cuLaunchKernel(&(struct kernel){ "node", 50 * MICROSECOND }, &streams[2]);
	cuMemsetD8Async(5 * MICROSECOND, &streams[2]);
	cuStreamEndCapture(&streams[2]);
	graph_ns = (50 * kernels + 5) * MICROSECOND;
}

STEP void replay(long count)
{
	for (; count > 0 && graph.count; count--) {
		cuGraphLaunch(&graph, &streams[2]);
		truth.operations += graph.count;
		truth.replay += graph_ns;
	}
}

STEP void load_batch(void)
{
	for (int64_t end_ns = now_by(CLOCK_THREAD_CPUTIME_ID) + 5000 * MICROSECOND;
	     now_by(CLOCK_THREAD_CPUTIME_ID) < end_ns;) {
		for (volatile int i = 0; i < 10000; i++) {
		}
	}
}

STEP void train(long rounds)
{
	while (rounds--) {
		load_batch();
		transfer();
		forward();
		update();
		replay(1);
		communicate();
		cuCtxSynchronize();
	}
}

static void *launcher(void *count)
{
	struct stream own = { 0, gettid() };

	for (long i = 0; i < (long)count; i++)
		cuLaunchKernel(&tiny, &own);
	cuStreamSynchronize(&own);
	return NULL;
}

STEP void launch_in_threads(long count)
{
	in_threads(launcher, count);
	truth.operations += THREAD_COUNT * count;
}

STEP void totals(UNUSED long number)
{
	printf("{\"operations\": %ld, \"forward\": %ld, \"update\": %ld, \"replay\": %ld, "
	       "\"transfer\": %ld, \"communicate\": %ld}",
	       truth.operations, truth.forward, truth.update, truth.replay, truth.transfer,
	       truth.communicate);
}

STEP void visit_opencl(UNUSED long number)
{
	void *library = dlopen("libOpenCL.so.1", RTLD_NOW);
	int (*get_platforms)(unsigned int, void *, unsigned int *) =
		dlsym(library, "clGetPlatformIDs");

	get_platforms(0, NULL, &(unsigned int){ 0 });
	dlclose(library);
}

#define FAULT(name)                                                                                \
	STEP void set_##name(long count)                                                           \
	{                                                                                          \
		imitation.name = count;                                                            \
	}
FAULT(untimed)
FAULT(reversed)
FAULT(dropped)
FAULT(uncorrelated)
FAULT(clock_step_ns)

/* Another profiler, such as torch.profiler. Its steps print CUPTI's result. */

#define CUPTI(name, ...) ((int (*)())dlsym(dlopen("libcupti.so.13", RTLD_NOW), #name))(__VA_ARGS__)

static void *subscriber;
static size_t other_bytes;

static void other_callback(void)
{
}

static void other_request(uint8_t **buffer, size_t *size, size_t *max_records)
{
	*buffer = malloc(*size = 1 << 20);
	*max_records = 0;
}

static void other_complete(UNUSED void *context, UNUSED uint32_t stream, UNUSED uint8_t *buffer,
			   UNUSED size_t size, size_t used)
{
	other_bytes += used;
}

static uint64_t cycles(void)
{
	return 3 * now_by(CLOCK_MONOTONIC);
}

static uint64_t raw_time(void)
{
	return now_by(CLOCK_MONOTONIC_RAW);
}

STEP void other_subscribes(long is_on)
{
	printf("%d", is_on ? CUPTI(cuptiSubscribe, &subscriber, other_callback, NULL)
			   : CUPTI(cuptiUnsubscribe, subscriber));
}

STEP void other_takes_buffers(UNUSED long number)
{
	CUPTI(cuptiActivityRegisterCallbacks, other_request, other_complete);
	printf("%d", CUPTI(cuptiActivityEnable, KERNEL));
}

STEP void other_sets_clock(long is_raw)
{
	printf("%d", CUPTI(cuptiActivityRegisterTimestampCallback, is_raw ? raw_time : cycles));
}

/* Prints how many kernels it has got since the last time. */
STEP void other_counts(UNUSED long number)
{
	CUPTI(cuptiActivityFlushAll, 1);
	printf("%zu", other_bytes / 216);
	other_bytes = 0;
}

STEP void cupti_in_use(UNUSED long number)
{
	printf("%d", CUPTI(imitation_cupti_in_use));
}

int main(UNUSED int argc, char **argv)
{
	static const struct step steps[] = {
		{ "start", start },
		{ "launch", launch },
		{ "paced", paced },
		{ "long", launch_long },
		{ "long_name", launch_long_name },
		{ "synchronize", synchronize },
		{ "every_call", every_call },
		{ "fail", fail_to_launch },
		{ "capture", capture },
		{ "replay", replay },
		{ "train", train },
		{ "threads", launch_in_threads },
		{ "visit_opencl", visit_opencl },
		{ "totals", totals },
		{ "untimed", set_untimed },
		{ "reversed", set_reversed },
		{ "dropped", set_dropped },
		{ "uncorrelated", set_uncorrelated },
		{ "clock_behind", set_clock_step_ns },
		{ "other_subscribes", other_subscribes },
		{ "other_takes_buffers", other_takes_buffers },
		{ "other_sets_clock", other_sets_clock },
		{ "other_counts", other_counts },
		{ "cupti_in_use", cupti_in_use },
		{ 0 },
	};

	return run_steps(steps, argv);
}
