#include "unit.h"

#include <math.h>

#include "base/clock.h"
#include "gpu/chances.h"
#include "gpu/idle.h"
#include "gpu/launch_stacks.h"
#include "profile/gpu_names.h"
#include "profile/libtype.h"

#define MS INT64_C(1000000)

struct bench {
	struct profile *profile;
	struct gpu_operations operations;
	struct gpu_idle idle;
	uint32_t first, second; /* stacks */
};

static void bench_init(struct bench *bench, int64_t period_ns, bool has_waits)
{
	bench->profile = profile_new();
	gpu_operations_init(&bench->operations, bench->profile, true);
	gpu_idle_init(&bench->idle, &bench->operations);
	bench->idle.period_ns = period_ns;
	bench->idle.has_waits = has_waits;
	bench->first = gpu_marker_stack(bench->profile, "first");
	bench->second = gpu_marker_stack(bench->profile, "second");
}

static void bench_deinit(struct bench *bench)
{
	gpu_idle_deinit(&bench->idle);
	gpu_operations_deinit(&bench->operations);
	profile_free(bench->profile);
}

static int64_t under_root(const struct profile *profile, const char *root, const char *type)
{
	int64_t sum = 0;

	vec_for_each(sample, &profile->samples) {
		struct stack_node node = profile_stack(profile, sample->stack);

		while (node.caller)
			node = profile_stack(profile, node.caller);
		if (!strcmp(location_leaf_name(profile, profile_location(profile, node.location)),
			    root))
			sum += profile_values(profile, sample)[profile_find_type(profile, type)];
	}
	return sum;
}

static void add_busy(struct bench *bench, int64_t start_ns, int64_t end_ns, int64_t launch_ns)
{
	vec_push(&bench->idle.operations,
		 (struct gpu_busy){ start_ns, end_ns, launch_ns, 1, .thread = 1 });
}

static void add_activity(struct bench *bench, int64_t start_ns, int64_t end_ns, int64_t weight_ns,
			 uint32_t stack)
{
	vec_push(&bench->idle.activities,
		 (struct host_activity){ start_ns, end_ns, weight_ns, 1, stack });
}

TEST(only_gaps_before_a_late_launch_are_the_hosts)
{
	SCOPED(bench_deinit) struct bench bench;

	bench_init(&bench, 0, true);
	add_busy(&bench, 700, 800, 650);
	add_busy(&bench, 100, 300, 50);
	add_busy(&bench, 150, 200, 60);
	add_busy(&bench, 400, 500, 70);
	add_busy(&bench, 900, 950, NO_LAUNCH);
	add_activity(&bench, 250, 550, 300, bench.first);
	add_activity(&bench, 600, 1000, 400, bench.second);
	gpu_idle_settle(&bench.idle, 600);
	gpu_idle_settle(&bench.idle, INT64_MAX);
	assert_int_equal(under_root(bench.profile, "first", "gpu_idle"), 50);
	assert_int_equal(under_root(bench.profile, NO_HOST_STACK, "gpu_idle"), 50);
	assert_int_equal(under_root(bench.profile, "second", "gpu_idle"), 100);
	assert_int_equal(bench.idle.devices.items[1].busy_ns, 450);
}

/* Each gap of 40 µs is 30 of `first` and 10 of `second`. While the device is busy, it is `second`.
 */
TEST(gaps_shorter_than_the_period_get_their_true_shares)
{
	SCOPED(bench_deinit) struct bench bench;
	uint64_t seed = 1;

	bench_init(&bench, MS, true);
	for (int64_t at = 0; at < 10000 * MS; at += 100000)
		add_busy(&bench, at + 40000, at + 100000, at + 39000);
	for (int64_t at = 0; at < 10000 * MS; at += MS) {
		int64_t time_ns = at + (int64_t)(next_random(&seed) % MS);

		add_activity(&bench, time_ns, time_ns + 1, MS,
			     time_ns % 100000 < 30000 ? bench.first : bench.second);
	}
	gpu_idle_settle(&bench.idle, INT64_MAX);
	assert_int_equal(profile_total(bench.profile, bench.idle.index), 4000 * MS - 40000);
	assert_in_range(under_root(bench.profile, "first", "gpu_idle"), 2900 * MS, 3100 * MS);
}

TEST(a_gap_in_which_operations_are_missing_is_not_the_hosts)
{
	SCOPED(bench_deinit) struct bench bench;

	bench_init(&bench, 0, true);
	add_busy(&bench, 100, 200, 50);
	add_busy(&bench, 700, 800, 650);
	add_busy(&bench, 900, 950, 850);
	vec_push(&bench.idle.operations, (struct gpu_busy){ 400, .device = 1, .is_hole = true });
	add_activity(&bench, 0, 1000, 1000, bench.first);
	gpu_idle_settle(&bench.idle, INT64_MAX);
	assert_int_equal(profile_total(bench.profile, bench.idle.index), 100);
}

TEST(an_unseen_wait_is_not_blamed_on_the_code_around_it)
{
	SCOPED(bench_deinit) struct bench bench;

	bench_init(&bench, MS, false);
	add_busy(&bench, 0, MS, 0);
	add_busy(&bench, 101 * MS, 102 * MS, 100 * MS);
	add_activity(&bench, 99 * MS, 99 * MS + 1, MS, bench.first);
	gpu_idle_settle(&bench.idle, INT64_MAX);
	assert_int_equal(under_root(bench.profile, "first", "gpu_idle"), MS);
	assert_int_equal(under_root(bench.profile, NO_HOST_STACK, "gpu_idle"), 99 * MS);
}

/* Of each gap of 12 ms, the thread runs for so long. Returns the share without a stack. */
static double unexplained_share(int64_t running_ns)
{
	SCOPED(bench_deinit) struct bench bench;
	uint64_t seed = 1;

	bench_init(&bench, MS, false);
	for (int64_t at = 0; at < 10000 * MS; at += 20 * MS)
		add_busy(&bench, at + 12 * MS, at + 20 * MS, at + 12 * MS);
	for (int64_t at = 0; at < 10000 * MS; at += MS / 2 + (int64_t)(next_random(&seed) % MS))
		if (at % (20 * MS) < running_ns)
			add_activity(&bench, at, at + 1, MS, bench.first);
	gpu_idle_settle(&bench.idle, INT64_MAX);
	return (double)under_root(bench.profile, NO_HOST_STACK, "gpu_idle") /
	       (double)profile_total(bench.profile, bench.idle.index);
}

TEST(nor_are_many_short_ones)
{
	assert_float_equal(unexplained_share(9 * MS), 0.25, 0.02);
	assert_float_equal(unexplained_share(12 * MS), 0, 0.01);
}

/* One launch in `every` is `first`'s, and lasts `first_ns`. The others last 10 µs. */
static void check_estimate(int every, int64_t first_ns)
{
	SCOPED(bench_deinit) struct bench bench;
	SCOPED(launch_stacks_deinit)
	struct launch_stacks stacks = { .operations = &bench.operations };
	int64_t truth_ns = 0, total_ns = 0;
	uint64_t seed = 1;

	bench_init(&bench, 0, true);
	for (int i = 0; i < 200000; i++) {
		bool is_first = i % every == 0;
		int64_t length_ns =
			(is_first ? first_ns : 10000) + (int64_t)(next_random(&seed) % 500);
		struct launched launched = { { i + 1, length_ns, i,
					       gpu_operation_name(&bench.operations, "kernel", ""),
					       0 },
					     .kernel = 1 };
		bool is_marked = next_random(&seed) % 20 == 0;

		launch_stacks_add(&stacks, &launched,
				  !is_marked ? 0
				  : is_first ? bench.first
					     : bench.second);
		truth_ns += is_first ? length_ns : 0;
		total_ns += length_ns;
	}
	launch_stacks_flush(&stacks);
	assert_int_equal(profile_total(bench.profile, bench.operations.time_index), total_ns);
	assert_in_range(under_root(bench.profile, "first", "gpu"), 0.95 * truth_ns,
			1.05 * truth_ns);
	assert_int_equal(stacks.missing, 0);
}

TEST(callers_of_one_kernel_get_their_true_time)
{
	check_estimate(2, 10000);
	check_estimate(3, 12000);
	check_estimate(1000, 10 * MS);
}

TEST(a_kernel_never_gets_the_stack_of_another)
{
	SCOPED(bench_deinit) struct bench bench;
	SCOPED(launch_stacks_deinit)
	struct launch_stacks stacks = { .operations = &bench.operations };

	bench_init(&bench, 0, true);
	struct gpu_operation operation = { 1, 7, 0, gpu_operation_name(&bench.operations, "a", ""),
					   0 };

	launch_stacks_add(&stacks, &(struct launched){ operation, .kernel = 1 }, bench.first);
	launch_stacks_add(&stacks, &(struct launched){ operation, .kernel = 2 }, 0);
	launch_stacks_flush(&stacks);
	assert_int_equal(under_root(bench.profile, NO_LAUNCH_STACK, "gpu"), 7);
}

TEST(stacks_go_to_kernels_by_their_time_and_keep_to_the_budget)
{
	static const struct {
		int launches; /* in 0.2 s */
		uint64_t length_ns;
	} kernels[] = { { 2000, 50000 }, { 2000, 1000 }, { 2, 1000 } };
	AUTO_FREE struct chances *chances = xcalloc(1, sizeof(*chances));
	uint32_t set[CHANNEL_CLASSES] = { 0 };
	double stacks[ARRAY_SIZE(kernels)];
	uint64_t id = 0;

	for (int round = 0; round < 10; round++) {
		for (size_t class = 0; class < ARRAY_SIZE(kernels); class ++)
			for (int i = 0; i < kernels[class].launches; i++)
				chances_count(chances, &(struct channel_record){
							       .end_ns = kernels[class].length_ns,
							       .launch_id = ++id,
							       .class = class });
		chances_set(chances, 0.2, set);
	}
	for (size_t class = 0; class < ARRAY_SIZE(kernels); class ++)
		stacks[class] = 5.0 * kernels[class].launches * set[class] / ALWAYS_MARK;
	assert_true(fabs(stacks[0] + stacks[1] + stacks[2] - STACKS_PER_S) < 5);
	assert_true(stacks[0] > 5 * stacks[1] && stacks[1] > 30);
	assert_int_equal(set[2], ALWAYS_MARK);
	for (int round = 0; round < 30; round++)
		chances_set(chances, 1, set);
	assert_int_equal(set[0], 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_gaps_before_a_late_launch_are_the_hosts),
		cmocka_unit_test(gaps_shorter_than_the_period_get_their_true_shares),
		cmocka_unit_test(a_gap_in_which_operations_are_missing_is_not_the_hosts),
		cmocka_unit_test(an_unseen_wait_is_not_blamed_on_the_code_around_it),
		cmocka_unit_test(nor_are_many_short_ones),
		cmocka_unit_test(callers_of_one_kernel_get_their_true_time),
		cmocka_unit_test(a_kernel_never_gets_the_stack_of_another),
		cmocka_unit_test(stacks_go_to_kernels_by_their_time_and_keep_to_the_budget),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
