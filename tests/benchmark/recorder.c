/*
 * What the recorder costs for each sample, from the event queue into the profiles. It replays real
 * stacks of this program, as 256 busy CPUs in 16 rings would send them.
 */
#include <execinfo.h>
#include <unistd.h>

#include "base/clock.h"
#include "event/describe.h"
#include "record/recorder.h"

#define DEPTH 48
#define CPUS 256
#define RINGS 16
#define TICKS_PER_BATCH 10
#define RUNS 5

struct stack {
	uint64_t frames[DEPTH + 8];
	uint32_t count;
};

static uint64_t random_number(void)
{
	static uint64_t state;

	state = state * 6364136223846793005u + 1442695040888963407u;
	return state >> 33;
}

static void descend(struct stack *stack, int left, int varied);

#define STEP(name)                                                                                 \
	__attribute__((noinline)) static void name(struct stack *stack, int left, int varied)      \
	{                                                                                          \
		descend(stack, left, varied);                                                      \
		__asm__ volatile("# " #name);                                                      \
	}
STEP(a)
STEP(b)
STEP(c)
STEP(d)

/* Only the innermost `varied` calls differ from one stack to the next. */
__attribute__((noinline)) static void descend(struct stack *stack, int left, int varied)
{
	static void (*const steps[])(struct stack *, int, int) = { a, b, c, d };

	if (left > 0)
		steps[(left > varied ? (uint64_t)left : random_number()) % ARRAY_SIZE(steps)](
			stack, left - 2, varied);
	else
		stack->count = backtrace((void **)stack->frames, ARRAY_SIZE(stack->frames));
	__asm__ volatile("");
}

struct scenario {
	const char *name;
	uint32_t stacks, samples, builders;
	int varied;
	bool timeline;
};

static void send_batch(struct event_queue *queue, const struct stack *stacks, uint32_t count,
		       uint64_t first_tick)
{
	struct event event = { EVENT_SAMPLE, .pid = getpid(),
			       .sample = { .weight = NS_PER_MS,
					   .process_name = "server",
					   .thread_name = "worker",
					   .end = WALK_AT_ROOT } };

	for (uint32_t i = 0; i < CPUS * TICKS_PER_BATCH; i++) {
		uint32_t ring = i / (CPUS / RINGS * TICKS_PER_BATCH);
		const struct stack *stack = &stacks[random_number() % count];

		event.sample.cpu = ring * (CPUS / RINGS) + i % (CPUS / RINGS);
		event.tid = event.pid + event.sample.cpu;
		event.time_ns = (first_tick + i / (CPUS / RINGS) % TICKS_PER_BATCH) * NS_PER_MS +
				random_number() % 10000;
		event.sample.user_frames = stack->frames;
		event.sample.user_count = stack->count;
		event_queue_add(queue, &event);
	}
}

/* Returns the nanoseconds of CPU time for each sample. */
static double replay(const struct scenario *scenario, const struct stack *stacks)
{
	const struct subscription cpu = { sample_kinds[KIND_CPU], 0 };
	struct builder_options options = { &cpu, 1, NS_PER_MS, .timeline = scenario->timeline };
	AUTO(recorder_free)
	struct recorder *recorder =
		recorder_new(&(struct recorder_options){ 1024, .main_pid = getpid() });
	SCOPED(event_queue_deinit) struct event_queue queue = { 0 };
	const struct profile_builder *builder = NULL;
	AUTO_VEC vec_u32 unknown = { 0 };
	struct timespec start, end;

	for (uint32_t i = 0; i < scenario->builders; i++)
		builder = recorder_add_builder(recorder, &options);
	describe_process(getpid(), &queue);
	event_queue_deliver(&queue, UINT64_MAX, recorder_handle, recorder);
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
	for (uint64_t tick = 1; tick * CPUS < scenario->samples; tick += TICKS_PER_BATCH) {
		send_batch(&queue, stacks, scenario->stacks, tick);
		event_queue_deliver(&queue, UINT64_MAX, recorder_handle, recorder);
		recorder_end_batch(recorder, &unknown);
	}
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
	if (!builder || builder->stats.stacks[STACK_WHOLE] != builder->stats.samples)
		abort();
	return (double)(timespec_ns(end) - timespec_ns(start)) / (double)builder->stats.samples;
}

int main(void)
{
	static const struct scenario scenarios[] = {
		{ "stacks seen before", 16, 1000000, 1, 8, false },
		{ "the same, for 32 requests", 16, 1000000, 32, 8, false },
		{ "stacks seen before, with times", 16, 250000, 1, 8, true },
		{ "the same, for 32 requests", 16, 250000, 32, 8, true },
		{ "nearly all stacks new", 100000, 50000, 1, 24, false },
	};

	printf("| Samples of about %d frames | Each | A second |\n|---|---|---|\n", DEPTH);
	for (size_t i = 0; i < ARRAY_SIZE(scenarios); i++) {
		AUTO_FREE struct stack *stacks = xcalloc(scenarios[i].stacks, sizeof(*stacks));
		double least_ns = 1e9;

		for (uint32_t at = 0; at < scenarios[i].stacks; at++)
			descend(&stacks[at], DEPTH - 4, scenarios[i].varied);
		for (int run = 0; run < RUNS; run++) {
			double ns = replay(&scenarios[i], stacks);

			least_ns = ns < least_ns ? ns : least_ns;
		}
		printf("| %s | %.2f \u00b5s | %.0f |\n", scenarios[i].name, least_ns / 1000,
		       1e9 / least_ns);
	}
	return 0;
}
