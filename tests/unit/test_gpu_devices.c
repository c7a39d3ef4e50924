/* Which GPUs a profile has and how busy they were, also after filters and merges. */
#include "analysis/gpu/devices.h"
#include "gpu_profile.h"

static void describe(struct profile *profile, const char *name, double busy_percent)
{
	SCOPED(device_table_deinit) struct device_table table = { 0 };

	device_table_add(&table, name, "H100")->busy_percent = busy_percent;
	device_table_count(&table, profile);
	device_table_write(&table, NULL, profile);
}

static const char *comment_at(const struct profile *profile, size_t index)
{
	assert_true(index < profile->comments.count);
	return profile_text(profile, profile->comments.items[index]);
}

/* A `busy_ms` of 0 stands for unknown. */
static void assert_use(const struct profile *profile, size_t index, int64_t gpu_ms, int64_t busy_ms,
		       int64_t idle_ms)
{
	SCOPED(gpus_deinit) struct gpu_list gpus = { 0 };

	gpus_read(&gpus, profile);
	assert_true(index < gpus.list.count);
	const struct gpu *gpu = vec_slot(&gpus.list, index);

	assert_int_equal(gpu->gpu_ns, gpu_ms * MS);
	assert_int_equal(gpu->has_busy, busy_ms != 0);
	assert_int_equal(gpu->busy_ns, busy_ms * MS);
	assert_int_equal(gpu->idle_ns, idle_ms * MS);
}

/* Two processes, whose operations overlap: 9 ms of them keep it busy for 8 ms of 20. */
static void add_work(struct made *made, const char *labels, int64_t start_ms)
{
	AUTO_FREE char *first = xasprintf("pid=1 %s", labels);
	AUTO_FREE char *second = xasprintf("pid=2 %s", labels);

	made->profile->time_ns = START_NS + start_ms * MS;
	made->profile->duration_ns = 20 * MS;
	add_operation(made, first, "", "a", (start_ms + 18) * MS, 2 * MS);
	add_operation(made, first, "", "a", start_ms * MS, 4 * MS);
	add_operation(made, second, "", "b", (start_ms + 3) * MS, 3 * MS);
}

TEST(busy_time_is_the_union_of_what_a_filter_leaves)
{
	SCOPED(made_deinit) struct made made;

	made_init(&made, true);
	add_work(&made, "device=nvidia-0", 0);
	describe(made.profile, "nvidia-0", 70);
	assert_use(made.profile, 0, 9, 8, 12);
	AUTO(profile_free) struct profile *process = part_of(made.profile, "pid", "1");
	AUTO(profile_free) struct profile *range = part_of(made.profile, "end", "5ms");

	assert_use(range, 0, 6, 5, 0);
	assert_string_equal(comment_at(process, 0),
			    "Device 1 of 1: nvidia-0 (H100): 0 samples, 0.000 s, 0.000 s off CPU, "
			    "0.006000 s of GPU time, 30% busy, 70% busy according to its driver");
}

TEST(an_ordinal_of_two_ranks_is_two_devices)
{
	SCOPED(made_deinit) struct made a, b;
	SCOPED(device_table_deinit) struct device_table table = { 0 };

	made_init(&a, true);
	made_init(&b, true);
	add_work(&a, "device=gpu-0 rank=10", 0);
	add_operation(&b, "device=gpu-0 rank=9", "", "c", 0, 20 * MS);
	describe(a.profile, "gpu-0", -1);
	describe(b.profile, "gpu-0", -1);
	AUTO(profile_free) struct profile *merged = merge_of(a.profile, b.profile);

	profile_recount(merged);
	assert_int_equal(merged->comments.count, 2);
	assert_string_equal(
		comment_at(merged, 0),
		"Device 1 of 2: gpu-0 (H100) of rank 9: 0 samples, 0.000 s, 0.000 s off "
		"CPU, 0.020000 s of GPU time, 100% busy");
	device_table_read(&table, merged);
	AUTO(profile_free)
	struct profile *part = device_table_select(&table, vec_slot(&table.rows, 1), merged);

	assert_use(part, 0, 9, 8, 12);
	assert_int_equal(part->samples.count, 3);
	assert_true(
		text_starts_with(comment_at(part, 0), "Device 2 of 2: gpu-0 (H100) of rank 10:"));
}

TEST(ranks_share_a_named_device_only_on_one_host)
{
	SCOPED(made_deinit) struct made made, other;
	SCOPED(device_table_deinit) struct device_table table = { 0 };

	made_init(&made, true);
	add_operation(&made, "device=nvidia-0 host=a rank=0", "", "k", 0, 2 * MS);
	add_operation(&made, "device=nvidia-0 host=a rank=1", "", "k", MS, 2 * MS);
	add_operation(&made, "device=nvidia-0 host=b rank=2", "", "k", 0, MS);
	add_time(&made, "cpu", "device=nvidia-0 host=b", "ioctl", 5 * MS);
	add_time(&made, "cpu", "device=nvidia-0 host=c", "ioctl", 7 * MS);
	assert_use(made.profile, 0, 4, 3, 0);
	device_table_read(&table, made.profile);
	assert_int_equal(table.rows.count, 3);
	assert_int_equal(vec_slot(&table.rows, 0)->cpu_ns, 7 * MS);
	assert_made(device_row_title(vec_slot(&table.rows, 2)), "nvidia-0 on b");
	assert_int_equal(vec_slot(&table.rows, 2)->cpu_ns, 5 * MS);

	/* Recordings that are merged by hand name their hosts only in comments. */
	made_init(&other, true);
	add_work(&other, "device=nvidia-0 rank=0", 0);
	add_work(&other, "device=nvidia-0 rank=1", 0);
	profile_add_fact(other.profile, FACT_HOST, .name = "a");
	assert_use(other.profile, 0, 18, 8, 12);
	profile_add_fact(other.profile, FACT_HOST, .name = "b");
	assert_use(other.profile, 1, 9, 8, 12);
}

TEST(time_between_windows_is_not_idle)
{
	SCOPED(made_deinit) struct made a, b;

	made_init(&a, true);
	made_init(&b, true);
	add_work(&a, "device=nvidia-0", 0);
	add_work(&b, "device=nvidia-0", 1000);
	AUTO(profile_free) struct profile *merged = merge_of(a.profile, b.profile);

	assert_use(merged, 0, 18, 16, 24);
}

TEST(without_times_the_recorders_word_holds_while_no_operation_is_dropped)
{
	SCOPED(made_deinit) struct made made;

	made_init(&made, false);
	add_work(&made, "device=nvidia-0", 0);
	assert_use(made.profile, 0, 9, 0, 0);
	add_operation(&made, "device=nvidia-1 pid=1", "", "k", 0, MS);
	profile_add_fact(made.profile, FACT_GPU_BUSY, "nvidia-0", .count = 8 * MS,
			 .total = 20 * MS);
	profile_add_fact(made.profile, FACT_GPU_BUSY, "nvidia-1", .count = MS, .total = MS);
	AUTO(profile_free) struct profile *twice = merge_of(made.profile, made.profile);
	AUTO(profile_free) struct profile *process = part_of(made.profile, "pid", "1");

	assert_use(twice, 0, 18, 16, 24);
	assert_use(process, 0, 6, 0, 0);
	assert_use(process, 1, 1, 1, 0);
}

TEST(gpu_time_is_the_default_while_there_is_some)
{
	SCOPED(made_deinit) struct made made;

	made_init(&made, true);
	add_time(&made, "cpu", "device=cpu", "main", MS);
	assert_string_equal(measure_default(made.profile, MEASURE_WEIGHT).type, "cpu");
	assert_string_equal(measure_default(made.profile, MEASURE_COUNT).type, "samples");
	add_work(&made, "device=nvidia-0", 0);
	assert_string_equal(measure_default(made.profile, MEASURE_WEIGHT).type, "gpu");
	assert_string_equal(measure_default(made.profile, MEASURE_COUNT).type, "gpu");
	AUTO(profile_free) struct profile *part = part_of(made.profile, "device", "cpu");

	assert_string_equal(profile_text(part, part->default_sample_type), "cpu");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(busy_time_is_the_union_of_what_a_filter_leaves),
		cmocka_unit_test(an_ordinal_of_two_ranks_is_two_devices),
		cmocka_unit_test(ranks_share_a_named_device_only_on_one_host),
		cmocka_unit_test(time_between_windows_is_not_idle),
		cmocka_unit_test(
			without_times_the_recorders_word_holds_while_no_operation_is_dropped),
		cmocka_unit_test(gpu_time_is_the_default_while_there_is_some),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
