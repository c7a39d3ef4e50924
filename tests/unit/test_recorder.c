/* Events are replayed, with no kernel and no privileges. */
#include "unit.h"

#include <fcntl.h>

#include "analysis/table/top.h"
#include "format/pprof.h"
#include "record/recorder.h"
#include "self.h"
#include "symbol/bases.h"
#include "symbol/symbolize.h"
#include "symbol/worker/worker.h"

#define CHILD 4194400 /* above any real pid */

static const char kernel_symbols[] = "ffffffff9a000000 T _stext\n"
				     "ffffffff9a000000 T _text\n"
				     "ffffffff9a000100 T __pfx_vfs_read\n"
				     "ffffffff9a000110 T vfs_read\n"
				     "ffffffff9a000200 t copy.isra.0.cold\n"
				     "ffffffff9a000300 T _etext\n"
				     "ffffffff9b000000 D some_data\n"
				     "ffffffffc0102040 t gpu_ioctl\t[gpu]\n"
				     "ffffffffc0102000 t gpu_open\t[gpu]\n"
				     "ffffffffc0001000 t bpf_prog_0123456789abcdef_new\t[bpf]\n";

static struct self_sample self;

__attribute__((noinline)) static void sampled_function(void)
{
	sample_self(&self);
}

static struct profile_builder *builder;

static struct recorder *start(void)
{
	const struct subscription used[] = { { sample_kinds[KIND_CPU], 0 } };
	struct recorder *recorder =
		recorder_new(&(struct recorder_options){ 1024, .main_pid = getpid() });

	builder = recorder_add_builder(recorder,
				       &(struct builder_options){ used, 1, .period_ns = 1000 });

	describe_self(recorder_handle, recorder);
	return recorder;
}

static struct recording finish(struct recorder *recorder)
{
	struct recording recording;
	struct kallsyms kernel;

	kallsyms_parse(xstrdup(kernel_symbols), &kernel);
	recorder_finish(recorder, builder, kernel, &recording);
	recorder_free(recorder);
	symbolize_objects(recording.profile, &recording.binaries, &recording.notes);
	return recording;
}

static const struct location *location_at(const struct profile *profile, size_t sample,
					  size_t depth)
{
	uint32_t stack = profile->samples.items[sample].stack;

	while (depth--)
		stack = profile_stack(profile, stack).caller;
	return profile_location(profile, profile_stack(profile, stack).location);
}

static const char *name_at(const struct profile *profile, size_t sample, size_t depth)
{
	const struct location *location = location_at(profile, sample, depth);
	const struct line *line = profile_line(profile, location, location->line_count - 1);

	return profile_text(profile, profile_function(profile, line->function)->name);
}

static const char *file_at(const struct profile *profile, size_t sample, size_t depth)
{
	uint32_t mapping = location_at(profile, sample, depth)->mapping;

	return profile_text(profile, profile_mapping(profile, mapping)->file);
}

static void send(struct recorder *recorder, enum event_kind kind, uint32_t tid, uint32_t parent)
{
	recorder_handle(recorder,
			&(struct event){ kind, .pid = CHILD, .tid = tid, .parent_pid = parent });
}

/* Returns how the stack of a sample in the child ends. */
static enum stack_end sample_child(struct recorder *recorder, uint64_t exec_count)
{
	struct recording_stats before = builder->stats;
	struct event event = self.event;
	enum stack_end end = STACK_WHOLE;

	event.pid = event.tid = CHILD;
	event.sample.image.exec_count = exec_count;
	recorder_handle(recorder, &event);
	while (builder->stats.stacks[end] == before.stacks[end])
		end++;
	return end;
}

TEST(a_copied_stack_becomes_named_frames)
{
	struct recorder *recorder = start();

	sampled_function();
	recorder_handle(recorder, &self.event);
	recorder_handle(recorder, &self.event);
	SCOPED(recording_deinit) struct recording recording = finish(recorder);
	const struct profile *profile = recording.profile;
	SCOPED(top_deinit) struct top top = { 0 };
	AUTO_CLOSE int sink = open("/dev/null", O_WRONLY);
	AUTO_CLOSE int full = open("/dev/full", O_WRONLY);
	struct error err;

	assert_int_equal(recording.stats.stacks[STACK_WHOLE], 2);
	assert_int_equal(profile->samples.count, 1);
	assert_string_equal(name_at(profile, 0, 0), "sampled_function");
	assert_string_equal(name_at(profile, 0, 1), __func__);
	assert_int_equal(location_at(profile, 0, 0)->mapping, 1);
	top_functions(profile, weight_index(0), &top);
	assert_string_equal(profile_text(profile, top.rows.items[0].name), "sample_self");
	assert_true(top.total == 2000 && top.rows.items[0].self == 2000 && !top.rows.items[1].self);
	recording_add_facts(&recording);
	assert_int_equal(pprof_write(profile, sink, &err), 0);
	assert_true(pprof_write(profile, full, &err) < 0 && strstr(err.text, "No space"));
}

TEST(a_stack_that_was_not_copied_whole_is_marked)
{
	struct recorder *recorder = start();

	sampled_function();
	self.event.sample.stack.count = 0;
	recorder_handle(recorder, &self.event);
	self.event.sample.copy_refused = true;
	recorder_handle(recorder, &self.event);
	SCOPED(recording_deinit) struct recording recording = finish(recorder);

	assert_string_equal(name_at(recording.profile, 0, 1), "[incomplete: stack not readable]");
	assert_string_equal(name_at(recording.profile, 1, 1),
			    "[incomplete: no room to copy the stack]");
}

TEST(mappings_follow_fork_exec_and_exit)
{
	AUTO(recorder_free) struct recorder *recorder = start();
	AUTO_VEC vec_u32 unknown = { 0 };

	sampled_function();
	send(recorder, EVENT_FORK, CHILD, getpid());
	assert_int_equal(sample_child(recorder, 1), STACK_WHOLE);
	send(recorder, EVENT_FORK, CHILD + 1, CHILD);
	send(recorder, EVENT_EXIT, CHILD, 0);
	assert_int_equal(sample_child(recorder, 1), STACK_WHOLE);
	send(recorder, EVENT_EXEC, CHILD, 0);
	send(recorder, EVENT_EXIT, CHILD, 0); /* as in the exec of a setuid file */
	assert_int_equal(sample_child(recorder, 2), STACK_UNMAPPED);
	send(recorder, EVENT_EXIT, CHILD, 0);
	assert_int_equal(sample_child(recorder, 2), STACK_MAPPINGS_UNKNOWN);
	recorder_end_batch(recorder, &unknown);
	assert_true(unknown.count == 1 && unknown.items[0] == CHILD);
}

TEST(an_unreported_exec_or_a_gap_gives_no_wrong_name)
{
	AUTO(recorder_free) struct recorder *recorder = start();

	sampled_function();
	send(recorder, EVENT_FORK, CHILD, getpid());
	assert_int_equal(sample_child(recorder, 1), STACK_WHOLE);
	assert_int_equal(sample_child(recorder, 2), STACK_MAPPINGS_UNKNOWN);
	send(recorder, EVENT_FORK, CHILD, getpid());
	assert_int_equal(sample_child(recorder, 2), STACK_WHOLE);
	send(recorder, EVENT_GAP, 0, 0);
	assert_int_equal(sample_child(recorder, 2), STACK_MAPPINGS_UNKNOWN);
}

TEST(kernel_frames_with_modules_and_programs)
{
	static const uint64_t frames[] = { 0xffffffffc0001010, 0xffffffffc0102051,
					   0xffffffff9a000205, 0xffffffff9a000200,
					   0xffffffff9a000400 };
	struct event sample = { EVENT_SAMPLE, .pid = 2, .tid = 2 },
		     unload = { .kind = EVENT_KERNEL_CODE };
	struct recorder *recorder = start();

	sample.sample = (struct sample_event){ .kernel_frames = frames,
					       .kernel_count = ARRAY_SIZE(frames),
					       .end = WALK_NO_USER_STACK };
	unload.kernel_code =
		(struct kernel_code_event){ 0xffffffffc0001000, 64, "bpf_prog_old", true };
	recorder_handle(recorder, &sample);
	recorder_handle(recorder, &unload);
	recorder_handle(recorder, &sample);
	SCOPED(recording_deinit) struct recording recording = finish(recorder);
	const struct profile *profile = recording.profile;

	assert_int_equal(recording.stats.stacks[STACK_WHOLE], 2);
	assert_string_equal(name_at(profile, 0, 0), "bpf_prog_old");
	assert_string_equal(name_at(profile, 1, 0), "bpf_prog_0123456789abcdef_new");
	assert_string_equal(file_at(profile, 1, 0), "[kernel.bpf]");
	assert_string_equal(name_at(profile, 0, 1), "gpu_ioctl");
	assert_string_equal(file_at(profile, 0, 1), "[kernel.module.gpu]");
	assert_int_equal(location_at(profile, 0, 1)->address & UINT32_MAX, 0x50);
	assert_string_equal(name_at(profile, 0, 2), "copy");
	assert_string_equal(name_at(profile, 0, 3), "vfs_read");
	assert_int_equal(location_at(profile, 0, 3)->address, 0xffffffff810001ff);
	assert_string_equal(name_at(profile, 0, 4), "[unknown kernel code]");
	assert_int_equal(location_at(profile, 0, 4)->address, 0);
}

/* Repeats are summed apart from the builders, which must each end up with just their own. */
TEST(overlapping_builders_get_the_samples_of_their_own_times)
{
	enum {
		BUILDERS = 70,
		SAMPLES = 2000
	};
	static const uint64_t frames[] = { 0xffffffff9a000111, 0xffffffff9a000205,
					   0xffffffff9a000206 };
	const struct subscription cpu = { sample_kinds[KIND_CPU], 0 };
	AUTO(recorder_free)
	struct recorder *recorder = recorder_new(&(struct recorder_options){ .max_depth = 1024 });
	SCOPED(kallsyms_deinit) struct kallsyms kernel;
	struct profile_builder *builders[BUILDERS];
	uint64_t seed = 1;

	kallsyms_parse(xstrdup(kernel_symbols), &kernel);
	for (uint64_t i = 0; i < BUILDERS; i++)
		builders[i] = recorder_add_builder(
			recorder, &(struct builder_options){ &cpu, 1, 1, 1 + 10 * i, 1001 + 13 * i,
							     .timeline = i % 5 == 4 });
	for (uint64_t time_ns = 1, closed = 0; time_ns <= SAMPLES; time_ns++) {
		struct event event = { EVENT_SAMPLE, time_ns, 2, 2 + next_random(&seed) % 3,
				       .sample = { .weight = time_ns,
						   .kernel_frames = frames,
						   .kernel_count = 1 + next_random(&seed) %
									       ARRAY_SIZE(frames),
						   .end = WALK_NO_USER_STACK } };

		recorder_handle(recorder, &event);
		/* A few at a time, and late. */
		for (; time_ns % 100 == 0 && closed < BUILDERS && time_ns > 1001 + 13 * closed;
		     closed++) {
			SCOPED(recording_deinit) struct recording recording;
			uint64_t first = 1 + 10 * closed, last = 1000 + 13 * closed;

			recorder_close_builder(recorder, builders[closed], &kernel, &recording);
			assert_int_equal(profile_total(recording.profile, samples_index(0)),
					 last - first + 1);
			assert_int_equal(profile_total(recording.profile, weight_index(0)),
					 (first + last) * (last - first + 1) / 2);
			assert_int_equal(recording.stats.samples, last - first + 1);
		}
	}
}

TEST(a_stack_is_not_remembered_past_a_new_mapping)
{
	struct recorder *recorder = start();
	struct event sample = { EVENT_SAMPLE, .pid = getpid(), .tid = getpid() }, map = sample;
	uint64_t leaf = (uintptr_t)sampled_function | FRAME_EXACT;

	sample.sample =
		(struct sample_event){ .user_frames = &leaf, .user_count = 1, .end = WALK_AT_ROOT };
	map.kind = EVENT_MAP;
	map.map = (struct mapping_facts){ (uintptr_t)sampled_function & -4096, .id.inode = 1,
					  .path = "/other" };
	map.map.end = map.map.start + 4096;
	for (int i = 0; i < 5; i++)
		recorder_handle(recorder, i == 3 ? &map : &sample);
	SCOPED(recording_deinit) struct recording recording = finish(recorder);

	assert_int_equal(recording.profile->samples.count, 2);
	assert_int_equal(recording.profile->values.items[0], 3);
	assert_string_equal(name_at(recording.profile, 0, 0), "sampled_function");
	assert_string_equal(name_at(recording.profile, 1, 0), "[other]");
}

TEST(bases_step_on_where_they_collide)
{
	SCOPED(bases_deinit) struct bases bases = { 0 };
	const uint64_t identity = UINT64_C(5) << 36, slot = UINT64_C(1) << 32;

	assert_int_equal(bases_take(&bases, identity, 0x1000, slot + 1), 5 * slot);
	assert_int_equal(bases_take(&bases, identity, 0x1000, 0x2000), 7 * slot);
	assert_int_equal(bases_take(&bases, identity, 3 * slot, 3 * slot + 1), 5 * slot);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_copied_stack_becomes_named_frames),
		cmocka_unit_test(a_stack_that_was_not_copied_whole_is_marked),
		cmocka_unit_test(mappings_follow_fork_exec_and_exit),
		cmocka_unit_test(an_unreported_exec_or_a_gap_gives_no_wrong_name),
		cmocka_unit_test(kernel_frames_with_modules_and_programs),
		cmocka_unit_test(overlapping_builders_get_the_samples_of_their_own_times),
		cmocka_unit_test(a_stack_is_not_remembered_past_a_new_mapping),
		cmocka_unit_test(bases_step_on_where_they_collide),
	};

	symbol_worker_run_if_asked(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
