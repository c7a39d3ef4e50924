/* Which line the summary blames, and what it says. */
#include "analysis/own_code.h"
#include "analysis/short_name.h"
#include "gpu_profile.h"
#include "term/gpu_summary.h"

#define PACKAGES "/venv/lib/python3.12/site-packages/"
#define PYTHON "main|/usr/bin/python3.12;train|[python]|/src/train.py|12;"
#define LAUNCH "cuLaunchKernel|/usr/lib/libcuda.so.1"

TEST(long_names_keep_what_tells_them_apart)
{
	assert_made(short_name("Memcpy HtoD (Pageable -> Device)", 40),
		    "Memcpy HtoD (Pageable -> Device)");
	assert_made(short_name("void at::native::(anonymous namespace)::fill<128, 4, at::native::"
			       "copy_cuda(at::Iterator&)::{lambda(float)#1}, c10::Half>(int, bool)",
			       40),
		    "fill<copy_cuda, Half>");
	assert_made(short_name("ncclKernel_AllReduce(ncclDevComm*, unsigned long)", 40),
		    "ncclKernel_AllReduce");
	assert_made(
		short_name("std::_Rb_tree<Key, std::pair<Key const, Value>, std::_Select1st<Pair>, "
			   "Compare, Allocator>::_M_erase(Node*)",
			   24),
		"_M_erase");
	assert_made(short_name("std::map<Key, Value, Compare>::operator<<(Key const&)", 24),
		    "operator<<");
	assert_made(short_name("abcdéfghijk", 8), "abcd...");
}

TEST(the_line_is_the_innermost_of_the_users_own)
{
	static const char *const cases[][3] = {
		{ PYTHON "Linear.forward|[python]|" PACKAGES "torch/nn/linear.py|9;gemm|" PACKAGES
			 "nvidia/libcublas.so.13;" LAUNCH,
		  "train (train.py:12)", "Linear.forward" },
		{ PYTHON "Module._call_impl|[python]|" PACKAGES "torch/nn/module.py|1;"
			 "forward|[python]|" PACKAGES "transformers/bert/model.py|30",
		  "train (train.py:12)", "forward (bert/model.py:30)" },
		{ PYTHON
		  "Queue.get|[python]|/usr/lib/python3.12/queue.py|3;sem_wait|/lib/libc.so.6;"
		  "__x64_sys_futex|[kernel];schedule|[kernel]",
		  "train (train.py:12)", "Queue.get, in futex" },
		{ "main|/app|a.c|5;read|/lib/libc.so.6|read.c|26;__x64_sys_read|[kernel]",
		  "main (a.c:5)", "read" },
		{ "run||train.py|4;get||queue.py|1;aten::add;cudaLaunchKernel", "run (train.py:4)",
		  "get" },
		{ "ProfilerStep#3;backward;aten::mm;cudaLaunchKernel", "backward", "aten::mm" },
		{ "start_thread|/lib/libc.so.6;torch::autograd::generated::MmBackward0::apply|"
		  "/x/libtorch_cpu.so;at::mm|/x/libtorch_cpu.so;" LAUNCH,
		  "torch::autograd::generated::MmBackward0::apply", "at::mm" },
		{ "main|/app|a.cu|20;scale|/app|a.cu|3;__device_stub__Z5scalePf|/app;" LAUNCH
		  ";scale(float*)|[gpu]",
		  "main (a.cu:20)", "__device_stub__Z5scalePf" },
		{ "main|/app|a.c|20;scale|/app|a.c|3;clEnqueueNDRangeKernel|/lib/libOpenCL.so.1;"
		  "scale|[gpu]",
		  "scale (a.c:3)", "clEnqueueNDRangeKernel" },
		{ "main|/app|a.c|2;load|/app|a.c|7;copy|/app|a.c|9;libx.so+0x10|/usr/lib/libx.so",
		  "copy (a.c:9) < load", "" },
		{ "__libc_start_call_main|/lib/libc.so.6|start.h|58;app+0x10|/bin/app;app+0x20|/bin/app;" LAUNCH,
		  "app+0x20", "cuLaunchKernel" },
		{ "scale|[gpu]", "[no names]", "" },
		{ "[no launch stack];scale|[gpu]", "[no launch stack]", "" },
	};
	AUTO(profile_free) struct profile *profile = profile_new();
	SCOPED(own_code_deinit) struct own_code code = { .profile = profile };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct own_line own = own_code_find(&code, stack_of(profile, cases[i][0]));

		assert_string_equal(pool_text(&code.texts, own.line), cases[i][1]);
		assert_string_equal(pool_text(&code.texts, own.call), cases[i][2]);
	}
}

static void assert_says(const text_list *lines, const char *text)
{
	vec_for_each(line, lines)
		if (strstr(*line, text))
			return;
	fail_msg("no line has: %s", text);
}

TEST(it_tells_of_kernels_idling_and_losses)
{
	SCOPED(made_deinit) struct made made;
	SCOPED(text_list_deinit) text_list lines = { 0 };

	made_init(&made, true);
	add_operation(&made, "device=gpu-0", PYTHON LAUNCH, "gemm", 0, 20 * MS);
	add_operation(&made, "device=gpu-0 launch_stack=estimated", PYTHON LAUNCH, "gemm", 50 * MS,
		      10 * MS);
	add_operation(&made, "device=gpu-0", "", "fill", 90 * MS, 10 * MS);
	add_time(&made, "gpu_idle", "device=gpu-0", PYTHON "__x64_sys_read|[kernel]", 45 * MS);
	profile_add_fact(made.profile, FACT_GPU_LOST, "the ring was full", .count = 3);
	gpu_summary_describe(made.profile, &lines);
	assert_says(&lines, "gpu-0 (unknown): busy for 40.0% of 100 ms.");
	assert_says(&lines, "75.0%    30.0 ms         2  gemm");
	assert_says(&lines, "  from train (train.py:12)");
	assert_says(&lines, "25.0% of this time is on the stack of a similar launch");
	assert_says(&lines, "25.0% of this time has no launch stack");
	assert_says(&lines, "75.0%    45.0 ms  train (train.py:12), in read");
	assert_says(&lines, "25.0%    15.0 ms  not the host's");
	assert_says(&lines, "Lost GPU operations (the ring was full): 3.");
}

TEST(many_gpus_get_a_short_summary)
{
	SCOPED(made_deinit) struct made made;
	SCOPED(text_list_deinit) text_list lines = { 0 };

	made_init(&made, true);
	for (int i = 0; i < 64; i++) {
		AUTO_FREE char *labels = xasprintf("device=gpu-0 rank=%d", i);

		add_operation(&made, labels, "", "gemm", 0, i == 50 ? MS : 8 * MS);
		add_operation(&made, labels, "", "gemm", 9 * MS, MS);
	}
	gpu_summary_describe(made.profile, &lines);
	assert_in_range(lines.count, 10, 25);
	assert_says(&lines, "gpu-0 of rank 50   20.0%  gemm");
	assert_says(&lines, "and 56 more");
}

TEST(it_says_what_it_cannot_know)
{
	SCOPED(made_deinit) struct made made;
	SCOPED(text_list_deinit) text_list empty = { 0 }, untimed = { 0 };

	made_init(&made, false);
	profile_add_fact(made.profile, FACT_GPU_PROBLEM, .name = "another profiler holds CUPTI");
	gpu_summary_describe(made.profile, &empty);
	assert_says(&empty, "GPU time: another profiler holds CUPTI.");
	add_operation(&made, "device=gpu-0", "", "gemm", 0, MS);
	gpu_summary_describe(made.profile, &untimed);
	assert_says(&untimed, "the busy time is unknown");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(long_names_keep_what_tells_them_apart),
		cmocka_unit_test(the_line_is_the_innermost_of_the_users_own),
		cmocka_unit_test(it_tells_of_kernels_idling_and_losses),
		cmocka_unit_test(many_gpus_get_a_short_summary),
		cmocka_unit_test(it_says_what_it_cannot_know),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
