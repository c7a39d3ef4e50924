/* Which rank is named as the straggler, and when none is. */
#include <sys/param.h>

#include "analysis/gpu/ranks.h"
#include "gpu_profile.h"

#define MAX_RANKS 8
#define ALL_REDUCE "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)"

/* In each step every rank computes, and then joins some collectives. */
struct job {
	int ranks, steps, collectives;
	int slow_rank;	   /* or -1 */
	int64_t delay_ns;  /* before its first collective of a step */
	int64_t jitter_ns; /* of each rank, before each collective */
	int64_t offsets_ns[MAX_RANKS];
	int first_steps[MAX_RANKS]; /* that are recorded */
	int drift_ppm;		    /* of odd ranks */
	bool lacks_times;
	uint64_t seed;
};

static void add_step(struct made *made, struct job *job, int step, int64_t *now_ns)
{
	for (int i = 0; i < job->collectives; i++) {
		int64_t ready_ns[MAX_RANKS], end_ns = 0;

		for (int rank = 0; rank < job->ranks; rank++) {
			ready_ns[rank] = *now_ns + MS +
					 (int64_t)(next_random(&job->seed) % (job->jitter_ns + 1)) +
					 (!i && rank == job->slow_rank ? job->delay_ns : 0);
			end_ns = MAX(end_ns, ready_ns[rank] + 100 * US);
		}
		for (int rank = 0; rank < job->ranks; rank++) {
			AUTO_FREE char *labels =
				xasprintf("rank=%d host=h%d device=nvidia-0", rank, rank);
			int64_t offset_ns = job->offsets_ns[rank] +
					    end_ns * (rank % 2) * job->drift_ppm / 1000000;

			if (step < job->first_steps[rank])
				continue;
			add_operation(made, labels, "", "gemm", *now_ns + offset_ns, MS);
			add_operation(made, labels, "", ALL_REDUCE, ready_ns[rank] + offset_ns,
				      end_ns - ready_ns[rank]);
			if (!i && rank == job->slow_rank)
				add_time(made, "gpu_idle", labels, "load|[python]|/src/train.py|7",
					 job->delay_ns);
		}
		*now_ns = end_ns;
	}
}

struct verdict {
	struct made made;
	struct rank_table table;
};

static void verdict_deinit(struct verdict *verdict)
{
	ranks_deinit(&verdict->table);
	made_deinit(&verdict->made);
}

static const char *straggler_in(struct verdict *verdict)
{
	ranks_build(&verdict->table, verdict->made.profile);
	return verdict->table.straggler ? verdict->table.straggler->name : "none";
}

static const char *judge(struct verdict *verdict, struct job job)
{
	int64_t now_ns = 0;

	made_init(&verdict->made, !job.lacks_times);
	for (int step = 0; step < job.steps; step++)
		add_step(&verdict->made, &job, step, &now_ns);
	return straggler_in(verdict);
}

TEST(collectives_are_known_by_their_names)
{
	static const char *const collectives[] = {
		"ncclAllReduceRingLLKernel_sum_f32(ncclColl)",
		"ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t(ncclDevComm*, unsigned long, ncclWork*)",
		ALL_REDUCE,
		"ncclDevKernel_Generic_4(ncclDevKernelArgsStorage<4096ul>)",
		"void rccl_main_kernel<1, false>(ncclDevComm*)",
		"mscclKernel_Sum_half_LL",
		"_Z21ncclDevKernel_GenericP11ncclDevComm",
		"void (anonymous namespace)::one_shot_all_reduce_kernel<float, 16>(float**)",
	};

	for (size_t i = 0; i < ARRAY_SIZE(collectives); i++)
		assert_true(gpu_is_collective(collectives[i]));
	assert_false(gpu_is_collective("scale(ncclDevKernelArgs*)"));
	assert_false(gpu_is_collective("void at::native::reduce_kernel<512, 1>(int)"));
}

TEST(a_late_rank_is_named_with_its_cost_and_cause)
{
	SCOPED(verdict_deinit) struct verdict verdict = { 0 };

	assert_string_equal(judge(&verdict, (struct job){ 4, 10, 1, 2, .delay_ns = 3 * MS }), "2");
	assert_int_equal(verdict.table.method, RANKS_BY_COLLECTIVES);
	assert_int_equal(verdict.table.straggler->last_in, 10);
	assert_int_equal(verdict.table.straggler->caused_ns, 30 * MS);
	assert_string_equal(verdict.table.straggler->host, "h2");
	assert_int_equal(verdict.table.differences.count, 1);
	assert_string_equal(verdict.table.differences.items[0].name, "load (train.py:7)");
	assert_int_equal(verdict.table.differences.items[0].time_ns, 30 * MS);
}

TEST(clocks_may_differ_and_ranks_begin_anywhere)
{
	for (uint64_t seed = 0; seed < 10; seed++) {
		SCOPED(verdict_deinit) struct verdict verdict = { 0 };
		struct job job = { 4,
				   200,
				   1,
				   1,
				   3 * MS,
				   200 * US,
				   { 0, 5000 * MS + 123, -17 * MS, 900 * US },
				   { 0, 31, 7, 12 },
				   50,
				   .seed = seed };

		assert_string_equal(judge(&verdict, job), "1");
		assert_int_equal(verdict.table.collectives, 200 - 31);
		assert_int_equal(verdict.table.straggler->last_in, 200 - 31);
	}
}

TEST(being_late_once_in_each_step_is_enough)
{
	for (uint64_t seed = 0; seed < 10; seed++) {
		SCOPED(verdict_deinit) struct verdict verdict = { 0 };

		assert_string_equal(judge(&verdict, (struct job){ 2, 3, 40, 0, 20 * MS, 50 * US,
								  .seed = seed }),
				    "0");
	}
}

TEST(equal_ranks_have_no_straggler)
{
	int named = 0;

	for (int seed = 0; seed < 200; seed++) {
		SCOPED(verdict_deinit) struct verdict verdict = { 0 };
		struct job job = { 2 + seed % 7,   3 + seed % 20, 1 + seed % 3, -1, 0,
				   seed % 10 * MS, .seed = seed };

		named += strcmp(judge(&verdict, job), "none") != 0;
		assert_int_equal(verdict.table.method, RANKS_BY_COLLECTIVES);
	}
	assert_in_range(named, 0, 4);
}

TEST(one_hiccup_or_a_few_microseconds_make_no_straggler)
{
	SCOPED(verdict_deinit) struct verdict once = { 0 }, slight = { 0 };

	assert_string_equal(
		judge(&once, (struct job){ 8, 1, 30, 3, 50 * MS, .jitter_ns = 20 * US }), "none");
	assert_string_equal(judge(&slight, (struct job){ 4, 100, 1, 3, .delay_ns = 5 * US }),
			    "none");
	assert_int_equal(slight.table.ranks.items[3].last_in, 100);
}

TEST(process_groups_are_matched_apart)
{
	SCOPED(verdict_deinit) struct verdict verdict = { 0 };

	made_init(&verdict.made, true);
	for (int i = 0; i < 4 * 20; i++) {
		int rank = i % 4;
		AUTO_FREE char *labels =
			xasprintf("rank=%d device=gpu-0 process_group=%d", rank, rank / 2);
		/* The first group has little to send. */
		int64_t duration_ns = rank < 2 ? 10 * US : rank == 2 ? 5 * MS : MS;

		add_operation(&verdict.made, labels, "", ALL_REDUCE,
			      10 * MS * (i / 4 + 1) - duration_ns, duration_ns);
	}
	assert_string_equal(straggler_in(&verdict), "3");
	assert_int_equal(verdict.table.collectives, 40);
	assert_int_equal(verdict.table.straggler->caused_ns, 80 * MS);
}

TEST(without_times_it_goes_by_the_time_in_collectives)
{
	SCOPED(verdict_deinit) struct verdict slow = { 0 }, equal = { 0 };
	struct job job = {
		4, 50, 1, 2, 3 * MS, 200 * US, .first_steps = { 45 }, .lacks_times = true
	};

	assert_string_equal(judge(&slow, job), "2");
	assert_int_equal(slow.table.method, RANKS_BY_COLLECTIVE_TIME);
	job.slow_rank = -1;
	assert_string_equal(judge(&equal, job), "none");
}

#define MAIN "main|/job|job.c|1;"
#define WORK MAIN "work|/job|job.c|2"
#define LIBC "|/usr/lib/libc.so.6;"

/* Beside its main thread, each rank has helpers that would mislead. Rank 1 is the slow one. */
static const char *judge_threads(struct verdict *verdict, const char *wait_type,
				 const char *waiting, const char *slow_type, const char *slowness)
{
	made_init(&verdict->made, false);
	for (int rank = 0; rank < 3; rank++) {
		AUTO_FREE char *script =
			xasprintf("rank=%d pid=%d0 tid=%d0", rank, rank + 1, rank + 1);
		AUTO_FREE char *first =
			xasprintf("rank=%d pid=%d1 tid=%d1", rank, rank + 1, rank + 1);
		AUTO_FREE char *helper =
			xasprintf("rank=%d pid=%d1 tid=%d2", rank, rank + 1, rank + 1);
		AUTO_FREE char *loader =
			xasprintf("rank=%d pid=%d3 tid=%d3", rank, rank + 1, rank + 1);

		add_time(&verdict->made, "off_cpu", script, "__x64_sys_wait4|[kernel]", 1000 * MS);
		add_time(&verdict->made, "cpu", first, WORK, 400 * MS);
		add_time(&verdict->made, rank == 1 ? slow_type : wait_type, first,
			 rank == 1 ? slowness : waiting, 600 * MS);
		add_time(&verdict->made, "off_cpu", helper, "gloo::Loop::run|/x/libtorch_cpu.so",
			 1000 * MS);
		add_time(&verdict->made, rank == 2 ? "cpu" : "off_cpu", loader, MAIN "decode",
			 1000 * MS);
	}
	return straggler_in(verdict);
}

TEST(without_kernels_it_goes_by_who_waits_least)
{
	const char *gloo = MAIN "c10d::Work::wait|/x/libtorch_cpu.so";
	const char *mpi = MAIN "PMPI_Allreduce|/x/libmpi.so";
	const char *pipe = MAIN "read" LIBC "__x64_sys_read|[kernel]";
	const char *works = MAIN "extra|/job|job.c|9";
	const char *sleeps = MAIN "extra|/job|job.c|9;usleep" LIBC "__x64_sys_nanosleep|[kernel]";
	const struct {
		const char *wait_type, *waiting, *slow_type, *slowness, *straggler;
		enum rank_method method;
	} cases[] = {
		{ "off_cpu", gloo, "cpu", works, "1", RANKS_BY_COMMUNICATION },
		{ "off_cpu", gloo, "off_cpu", sleeps, "1", RANKS_BY_COMMUNICATION },
		{ "off_cpu", gloo, "off_cpu", MAIN "extra|/job|job.c|9;poll" LIBC "x|[kernel]", "1",
		  RANKS_BY_COMMUNICATION },
		{ "cpu", mpi, "cpu", works, "1", RANKS_BY_COMMUNICATION },
		{ "off_cpu", gloo, "off_cpu", gloo, "none", RANKS_BY_COMMUNICATION },
		{ "off_cpu", pipe, "cpu", works, "1", RANKS_BY_BLOCKED_TIME },
		{ "off_cpu", pipe, "off_cpu",
		  MAIN "extra|/job|job.c|9;clFinish|/lib/libOpenCL.so.1", "1",
		  RANKS_BY_BLOCKED_TIME },
		{ "off_cpu", gloo, "cpu", MAIN "extra|/job|job.c|9;cudaStreamSynchronize", "1",
		  RANKS_BY_COMMUNICATION },
		{ "cpu", MAIN "x|/lib/libnccl.so.2;cudaStreamSynchronize", "cpu", works, "1",
		  RANKS_BY_COMMUNICATION },
		{ "off_cpu", pipe, "off_cpu", pipe, "none", RANKS_BY_BLOCKED_TIME },
		{ "off_cpu", pipe, "off_cpu", sleeps, "1", RANKS_BY_BLOCKED_TIME },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCOPED(verdict_deinit) struct verdict verdict = { 0 };

		assert_string_equal(judge_threads(&verdict, cases[i].wait_type, cases[i].waiting,
						  cases[i].slow_type, cases[i].slowness),
				    cases[i].straggler);
		assert_int_equal(verdict.table.method, cases[i].method);
		if (!verdict.table.straggler)
			continue;
		assert_int_equal(verdict.table.straggler->caused_ns, 600 * MS);
		assert_int_equal(verdict.table.differences.count, 1);
		assert_string_equal(verdict.table.differences.items[0].name, "extra (job.c:9)");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(collectives_are_known_by_their_names),
		cmocka_unit_test(a_late_rank_is_named_with_its_cost_and_cause),
		cmocka_unit_test(clocks_may_differ_and_ranks_begin_anywhere),
		cmocka_unit_test(being_late_once_in_each_step_is_enough),
		cmocka_unit_test(equal_ranks_have_no_straggler),
		cmocka_unit_test(one_hiccup_or_a_few_microseconds_make_no_straggler),
		cmocka_unit_test(process_groups_are_matched_apart),
		cmocka_unit_test(without_times_it_goes_by_the_time_in_collectives),
		cmocka_unit_test(without_kernels_it_goes_by_who_waits_least),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
