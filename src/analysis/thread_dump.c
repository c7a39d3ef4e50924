#include "analysis/thread_dump.h"

#include "base/json.h"
#include "profile/sample_kind.h"

typedef VEC(struct dump_frame) dump_frame_list;

/* How well a sample tells of its thread's last moment, worst first. */
enum merit {
	MERIT_NONE,
	MERIT_PAST_WAIT, /* which has ended, so the thread is probably running */
	MERIT_TICK,
	MERIT_OPEN_WAIT,
};

struct candidate {
	const struct sample *sample;
	enum merit merit;
};

const char *thread_state_name(enum thread_state state)
{
	return (const char *[]){ "running", "blocked", "unknown" }[state];
}

void thread_dump_deinit(struct thread_dump *dump)
{
	vec_for_each(group, &dump->groups)
		vec_free(&group->threads);
	vec_free(&dump->groups);
	vec_free(&dump->threads);
	pool_deinit(&dump->stacks);
	frame_table_deinit(&dump->frames);
	wait_finder_deinit(&dump->finder);
}

const struct dump_frame *thread_dump_frames(const struct thread_dump *dump,
					    const struct dumped_thread *thread, size_t *count)
{
	struct pool_entry entry = pool_get(&dump->stacks, thread->frames);

	*count = entry.size / sizeof(struct dump_frame);
	return thread->frames ? entry.bytes : NULL;
}

static bool is_under(struct thread_dump *dump, uint32_t stack, const char *root)
{
	while (profile_stack(dump->profile, stack).caller)
		stack = profile_stack(dump->profile, stack).caller;
	uint32_t frame =
		frame_table_location(&dump->frames, profile_leaf(dump->profile, stack)).ids[0];

	return !strcmp(
		root, frame_table_text(&dump->frames, frame_table_get(&dump->frames, frame)->name));
}

static enum merit merit_of(struct thread_dump *dump, const struct sample *sample,
			   const vec_u32 *span_types, const char *hooks_root)
{
	const struct profile *profile = dump->profile;
	int span = sample_span_type(profile, span_types, sample);

	if (!sample->stack || is_under(dump, sample->stack, hooks_root))
		return MERIT_NONE;
	if (span < 0)
		return MERIT_TICK;
	int64_t end_ns = (int64_t)sample->time_ns + profile_values(profile, sample)[span];

	return end_ns >= profile->time_ns + profile->duration_ns ? MERIT_OPEN_WAIT
								 : MERIT_PAST_WAIT;
}

static uint32_t intern_frames(struct thread_dump *dump, uint32_t stack)
{
	const struct profile *profile = dump->profile;
	AUTO_VEC dump_frame_list frames = { 0 };

	for (; stack; stack = profile_stack(profile, stack).caller) {
		const struct location *location =
			profile_location(profile, profile_leaf(profile, stack));
		struct frame_list list =
			frame_table_location(&dump->frames, profile_leaf(profile, stack));

		for (size_t i = 0; i < list.count; i++) {
			const struct frame *frame =
				frame_table_get(&dump->frames, list.ids[list.count - 1 - i]);
			int64_t line =
				location->line_count ? profile_line(profile, location, i)->line : 0;

			vec_push(&frames, (struct dump_frame){ frame->name, frame->file, line,
							       location->kind });
		}
	}
	return pool_intern(&dump->stacks, frames.items, frames.count * sizeof(*frames.items));
}

static void add_thread(struct thread_dump *dump, struct candidate best, struct task task)
{
	const struct profile *profile = dump->profile;
	const struct label *program =
		profile_find_label(profile, best.sample->labels, PROGRAM_LABEL);
	int blocked = profile_find_type(profile, sample_kinds[KIND_OFF_CPU].amount_type);
	struct dumped_thread thread = { task, program ? program->text : task.comm,
					profile_text(profile, task.rank), .state = THREAD_UNKNOWN };

	if (best.merit != MERIT_NONE) {
		bool is_blocked = blocked >= 0 && profile_values(profile, best.sample)[blocked];

		thread.state = is_blocked ? THREAD_BLOCKED : THREAD_RUNNING;
		thread.stack = best.sample->stack;
		thread.frames = intern_frames(dump, thread.stack);
	}
	vec_push(&dump->threads, thread);
}

static int compare_threads(const void *left, const void *right)
{
	const struct dumped_thread *a = left, *b = right;

	return strverscmp(a->rank, b->rank) ?: ORDER(a->task.pid, b->task.pid) ?: ORDER(a->task.tid, b->task.tid);
}

/* The thread that is unlike the others is often the one that they wait for. */
static int compare_groups(const void *left, const void *right)
{
	const struct thread_group *a = left, *b = right;

	if (a->has_main_thread != b->has_main_thread)
		return ORDER(b->has_main_thread, a->has_main_thread);
	return ORDER(a->threads.count, b->threads.count)
		       ?: ORDER(a->threads.items[0], b->threads.items[0]);
}

/* One wait has more or fewer frames of the scheduler, by how it was caught. */
static void add_to_group(struct thread_dump *dump, const struct dumped_thread *thread,
			 struct pool *keys)
{
	struct wait_site site = wait_site_find(&dump->finder, thread->stack);
	size_t count, kernel_count = 0;
	const struct dump_frame *frames = thread_dump_frames(dump, thread, &count);

	while (!site.is_in_kernel && kernel_count < count &&
	       frames[kernel_count].kind == FRAME_KERNEL)
		kernel_count++;
	uint32_t key[] = {
		thread->state,
		site.system_call,
		count ? pool_intern(&dump->stacks, frames + kernel_count,
				    (count - kernel_count) * sizeof(*frames))
		      : 0,
	};
	struct thread_group *group =
		vec_slot(&dump->groups, pool_intern(keys, key, sizeof(key)) - 1);

	if (!group->threads.count)
		group->site = site;
	group->has_main_thread |= thread->task.pid == thread->task.tid;
	vec_push(&group->threads, thread);
}

void thread_dump_build(const struct profile *profile, int64_t left_out, const char *hooks_root,
		       struct thread_dump *dump)
{
	AUTO_FREE struct task *tasks = profile_tasks(profile);
	AUTO_VEC VEC(struct candidate) bests = { 0 };
	AUTO_VEC vec_u32 span_types = { 0 };
	SCOPED(intmap_deinit) struct intmap numbers = { 0 }, pids = { 0 };
	SCOPED(pool_deinit) struct pool keys = { 0 };

	*dump = (struct thread_dump){ profile, .frames.profile = profile,
				      .finder.code.profile = profile };
	profile_span_types(profile, &span_types);
	vec_for_each(sample, &profile->samples) {
		const struct task *task = &tasks[sample->labels];

		if (task->tid <= 0 || task->pid == left_out)
			continue;
		struct candidate *best = vec_slot(&bests, intmap_number(&numbers, task->tid) - 1);
		enum merit merit = merit_of(dump, sample, &span_types, hooks_root);

		if (!best->sample || merit > best->merit ||
		    (merit == best->merit && sample->time_ns > best->sample->time_ns))
			*best = (struct candidate){ sample, merit };
	}
	vec_for_each(best, &bests)
		add_thread(dump, *best, tasks[best->sample->labels]);
	vec_sort(&dump->threads, compare_threads);
	vec_for_each(thread, &dump->threads) {
		intmap_number(&pids, thread->task.pid);
		add_to_group(dump, thread, &keys);
	}
	dump->process_count = pids.count;
	vec_sort(&dump->groups, compare_groups);
}

static void write_thread(struct json *json, const struct thread_dump *dump,
			 const struct dumped_thread *thread)
{
	const struct profile *profile = dump->profile;
	const struct task *task = &thread->task;
	size_t count;
	const struct dump_frame *frames = thread_dump_frames(dump, thread, &count);

	json_begin_object(json, NULL);
	json_integer(json, "pid", task->pid);
	json_integer(json, "tid", task->tid);
	json_text(json, "comm", profile_text(profile, task->comm));
	json_text(json, "program", profile_text(profile, thread->program));
	json_text(json, "name", profile_text(profile, task->thread));
	json_text(json, "rank", task->rank ? thread->rank : NULL);
	json_text(json, "state", thread_state_name(thread->state));
	json_begin_array(json, "frames");
	for (size_t i = 0; i < count; i++) {
		json_begin_object(json, NULL);
		json_text(json, "name", frame_table_text(&dump->frames, frames[i].name));
		json_text(json, "file", frame_table_text(&dump->frames, frames[i].file));
		json_integer(json, "line", frames[i].line);
		json_bool(json, "kernel", frames[i].kind == FRAME_KERNEL);
		json_end_object(json);
	}
	json_end_array(json);
	json_end_object(json);
}

void thread_dump_write_json(const struct thread_dump *dump, FILE *to)
{
	SCOPED(json_deinit) struct json json;

	json_init(&json, to, true);
	json_begin_object(&json, NULL);
	json_begin_array(&json, "threads");
	vec_for_each(thread, &dump->threads)
		write_thread(&json, dump, thread);
	json_end_array(&json);
	json_end_object(&json);
}
