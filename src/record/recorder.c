#include "record/recorder.h"

#include <errno.h>
#include <signal.h>

#include "base/clock.h"
#include "process/rank.h"
#include "record/eviction.h"

#define REREAD_INTERVAL_NS (100 * NS_PER_MS)

struct recorder {
	struct recorder_options options;
	VEC(struct profile_builder *) builders;

	struct process_table processes;
	vec_u32 unknown_pids;
	struct user_stacks user_stacks; /* owns the objects and their CFI */
	struct jit_watch jits;
	struct python_watch python;
	struct eviction eviction;
	uint64_t kernel_code_changes;
	vec_u32 locations; /* scratch */
};

struct recorder *recorder_new(const struct recorder_options *options)
{
	struct recorder *recorder = xcalloc(1, sizeof(*recorder));

	recorder->options = *options;
	recorder->user_stacks = (struct user_stacks){
		.objects = object_store_new(),
		.unwind = unwind_cache_new(),
		.jits = &recorder->jits,
		.files = options->files,
		.tables = options->tables,
	};
	recorder->python = (struct python_watch){
		.kernel = options->tables ? tables_memory(options->tables) : NULL,
		.objects = recorder->user_stacks.objects,
		.unwind = recorder->user_stacks.unwind,
	};
	if (options->files) {
		object_store_set_finder(recorder->user_stacks.objects, recorded_files_find,
					options->files);
		recorder->jits.trusts_old_maps = perf_facts_is_from_here(options->files->facts);
	}
	return recorder;
}

void recorder_free(struct recorder *recorder)
{
	if (!recorder)
		return;
	vec_for_each(builder, &recorder->builders)
		builder_free(*builder);
	jit_watch_deinit(&recorder->jits);
	python_watch_deinit(&recorder->python);
	eviction_deinit(&recorder->eviction);
	process_table_deinit(&recorder->processes);
	unwind_cache_free(recorder->user_stacks.unwind);
	object_store_free(recorder->user_stacks.objects);
	vec_free(&recorder->user_stacks.walked);
	vec_free(&recorder->user_stacks.stack_pointers);
	vec_free(&recorder->unknown_pids);
	vec_free(&recorder->builders);
	vec_free(&recorder->locations);
	free(recorder);
}

struct profile_builder *recorder_add_builder(struct recorder *recorder,
					     const struct builder_options *options)
{
	struct profile_builder *builder =
		builder_new(options, recorder->options.devices, recorder->options.ranges);

	vec_push(&recorder->builders, builder);
	return builder;
}

static struct object *open_executable(struct recorder *recorder, struct process *process,
				      uint32_t tid)
{
	if (!process->executable.backing)
		return NULL;
	return process_open_backing(process, &process->executable, tid,
				    recorder->user_stacks.objects)
		->object;
}

/* The sample's process, if its mappings are known. Otherwise they are asked for. */
static struct process *trusted_process(struct recorder *recorder, const struct event *event)
{
	struct process *process = process_find(&recorder->processes, event->pid);
	struct image_id image = event->sample.image;

	if (!process)
		process = process_fork(&recorder->processes, NULL, event->pid);
	if (process->identified &&
	    (process->start_time != image.start_time || process->exec_count != image.exec_count))
		process->trusted = false;
	process->identified = true;
	process->start_time = image.start_time;
	process->exec_count = image.exec_count;
	if (process->trusted)
		return process;
	if (event->time_ns >= process->reread_ns) {
		vec_push(&recorder->unknown_pids, process->pid);
		process->reread_ns = event->time_ns + REREAD_INTERVAL_NS;
	}
	return NULL;
}

static enum stack_end add_python(struct recorder *recorder, struct profile_builder *builder,
				 struct process *process, const struct event *event,
				 size_t user_count, enum stack_end end)
{
	const vec_u64 *frames = &recorder->user_stacks.walked;
	struct python_sample sample = {
		.watch = &recorder->python,
		.interpreter = python_watch_sample(&recorder->python, process, event, frames),
		.process = process,
		.stack = event->sample.python,
		.frames = frames->items,
		.frame_count = user_count,
		.stack_pointers = &recorder->user_stacks.stack_pointers,
		.max_depth = recorder->options.max_depth,
		.shows_interpreter = recorder->options.shows_interpreter_frames,
	};

	return sample.interpreter ? python_frames_add(&builder->python_frames, &sample,
						      &recorder->locations, end)
				  : end;
}

/* Sets `*user_count` to how many native user frames it kept. */
static enum stack_end collect_locations(struct recorder *recorder, struct profile_builder *builder,
					const struct event *event, size_t *user_count)
{
	const struct sample_event *sample = &event->sample;
	size_t max_depth = recorder->options.max_depth;
	size_t first = sample->wait_start_ns && recorder->options.ranges
			       ? kernel_ranges_hook_frames(recorder->options.ranges, sample)
			       : 0;

	for (size_t i = first; i < sample->kernel_count && i - first < max_depth; i++)
		vec_push(&recorder->locations,
			 kernel_frames_location(&builder->kernel_frames,
						sample->kernel_frames[i] - (i > 0)));
	if (sample->kernel_count - first + (sample->end != WALK_NO_USER_STACK) > max_depth)
		return STACK_TOO_DEEP;
	if (sample->kernel_cut)
		return STACK_KERNEL_TOO_DEEP;
	if (!sample->user_count)
		return sample->known_end;
	struct process *process = trusted_process(recorder, event);

	if (!process)
		return sample->known_end ?: STACK_MAPPINGS_UNKNOWN;
	process->has_run |=
		process_region_at(process, sample->user_frames[0] & FRAME_ADDRESS) != NULL;
	/* In the middle of an exec, perf still takes the registers of the old program. */
	if (recorder->options.files && sample->kernel_count && process->awaits_executable &&
	    !process->has_run)
		return STACK_WHOLE;
	struct object *executable = open_executable(recorder, process, event->tid);

	if (executable)
		user_frames_count_executable(&builder->user_frames, executable);
	recorder->user_stacks.frames = &builder->user_frames;
	recorder->user_stacks.jit_frames = &builder->jit_frames;
	size_t kernel_count = recorder->locations.count;
	enum stack_end end = user_stack_resolve(&recorder->user_stacks, process, event,
						max_depth - kernel_count, &recorder->locations);

	*user_count = recorder->locations.count - kernel_count;
	return recorder->options.names_python_frames
		       ? add_python(recorder, builder, process, event, *user_count, end)
		       : end;
}

/* Before a process has a user stack, it may have no environment either. */
static int32_t rank_of(const struct recorder *recorder, struct process *process,
		       const struct event *event)
{
	if (process && !process->rank_is_read && !recorder->options.files &&
	    event->sample.user_count) {
		process->rank = rank_of_process(event->pid, event->tid);
		process->rank_is_read = true;
	}
	return process && process->rank_is_read ? process->rank : NO_RANK;
}

static void add_sample(struct recorder *recorder, struct profile_builder *builder,
		       const struct event *event)
{
	const struct sample_event *sample = &event->sample;
	size_t user_count = 0;

	if (sample->is_bystander && !sample_devices_serves_targets(&builder->devices, event))
		return;
	recorder->locations.count = 0;
	enum stack_end end = collect_locations(recorder, builder, event, &user_count);
	struct process *process = process_find(&recorder->processes, event->pid);
	struct pending_sample pending = pending_sample_of(builder->profile, event);

	pending.rank = rank_of(recorder, process, event);
	if (recorder->options.cgroups)
		pending_sample_set_cgroup(&pending, builder->profile,
					  cgroups_find(recorder->options.cgroups, event));
	pending.attribution = sample_devices_attribute(
		&builder->devices, event, process, recorder->user_stacks.walked.items, user_count);
	builder_add(builder, event, pending, &recorder->locations, end);
}

static void offer_sample(struct recorder *recorder, const struct event *event)
{
	vec_for_each(builder, &recorder->builders)
		if (builder_takes(*builder, event))
			add_sample(recorder, *builder, event);
}

static void note_kernel_code(struct recorder *recorder, const struct kernel_code_event *event)
{
	recorder->kernel_code_changes++;
	vec_for_each(builder, &recorder->builders)
		kernel_frames_note_code(&(*builder)->kernel_frames, event);
}

static void forget_layout(struct recorder *recorder, uint32_t pid)
{
	if (recorder->options.tables)
		tables_forget(recorder->options.tables, pid);
}

static void forget_image(struct recorder *recorder, uint32_t pid)
{
	forget_layout(recorder, pid);
	python_watch_forget(&recorder->python, pid);
}

static void note_end(struct recorder *recorder, uint32_t pid)
{
	forget_image(recorder, pid);
	if (recorder->options.devices)
		device_users_note_exit(&recorder->options.devices->users, pid);
}

static void add_mapping(struct recorder *recorder, struct process *process,
			const struct event *event)
{
	bool had_executable = process->executable.backing;

	if (process_map(&recorder->processes, process, &event->map, event->time_ns) &&
	    recorder->options.tables)
		tables_note_change(recorder->options.tables, process->pid);
	if (recorder->options.names_python_frames)
		python_watch_map(&recorder->python, process, event);
	if (had_executable || process->pid != recorder->options.main_pid)
		return;
	vec_for_each(builder, &recorder->builders)
		(*builder)->user_frames.main_executable =
			open_executable(recorder, process, event->tid);
}

static void add_task(struct recorder *recorder, struct process *process, const struct event *event)
{
	const struct process *parent = process_find(&recorder->processes, event->parent_pid);

	if (event->pid == event->parent_pid) {
		if (process)
			process_add_thread(process, event->tid);
	} else if (parent || process) {
		forget_layout(recorder, event->pid);
		process_fork(&recorder->processes, parent, event->pid);
		python_watch_fork(&recorder->python, event->parent_pid, event->pid);
	}
}

/* Nothing that we know may hold any more, nor even which processes descend from the target. */
static void start_afresh(struct recorder *recorder)
{
	intmap_for_each(slot, &recorder->processes.by_pid) {
		vec_push(&recorder->unknown_pids, slot->key);
		forget_image(recorder, slot->key);
	}
	process_table_deinit(&recorder->processes);
	recorder->options.tracks_all = true;
	recorder->kernel_code_changes++;
	vec_for_each(builder, &recorder->builders)
		(*builder)->stats.mapping_gaps++;
}

void recorder_handle(void *context, const struct event *event)
{
	struct recorder *recorder = context;
	struct process *process = process_find(&recorder->processes, event->pid);

	switch (event->kind) {
	case EVENT_SAMPLE:
		offer_sample(recorder, event);
		break;
	case EVENT_PROCESS:
		python_watch_forget(&recorder->python, event->pid);
		process_begin(&recorder->processes, event->pid);
		break;
	case EVENT_FORK:
		add_task(recorder, process, event);
		break;
	case EVENT_EXEC:
		forget_image(recorder, event->pid);
		if (process || recorder->options.tracks_all)
			process_exec(&recorder->processes, event->pid);
		break;
	case EVENT_EXIT:
		if (process && process_end_thread(&recorder->processes, process, event->tid))
			note_end(recorder, event->pid);
		break;
	case EVENT_MAP:
		if (process)
			add_mapping(recorder, process, event);
		break;
	case EVENT_KERNEL_CODE:
		note_kernel_code(recorder, &event->kernel_code);
		break;
	case EVENT_PYTHON_CODE:
		python_watch_code(&recorder->python, event->python_code);
		break;
	case EVENT_NAME:
		break;
	case EVENT_GAP:
		start_afresh(recorder);
		break;
	}
}

bool recorder_end_batch(struct recorder *recorder, vec_u32 *unknown_pids)
{
	vec_for_each(pid, &recorder->unknown_pids)
		vec_push(unknown_pids, *pid);
	recorder->unknown_pids.count = 0;
	jit_watch_end_batch(&recorder->jits, &recorder->processes);
	vec_for_each(builder, &recorder->builders)
		builder_end_batch(*builder);
	jit_watch_sweep(&recorder->jits, clock_now_ns());
	unwind_cache_trim(recorder->user_stacks.unwind);
	return recorder->options.tables &&
	       tables_publish(recorder->options.tables, &recorder->processes);
}

uint64_t recorder_kernel_code_changes(const struct recorder *recorder)
{
	return recorder->kernel_code_changes;
}

void recorder_close_builder(struct recorder *recorder, struct profile_builder *builder,
			    const struct kallsyms *kernel, struct recording *recording)
{
	size_t kept = 0;

	vec_for_each(jit, &builder->jit_frames.processes)
		jit_watch_refresh((*jit)->watched, &recorder->processes,
				  recorder->user_stacks.objects);
	eviction_note_use(&recorder->eviction, &builder->user_frames, clock_now_ns() - 1);
	builder_finish(builder, kernel, recorder->options.files, recording);
	vec_for_each(other, &recorder->builders)
		if (*other != builder)
			recorder->builders.items[kept++] = *other;
	recorder->builders.count = kept;
	builder_free(builder);
}

struct unwind_cache *recorder_unwind_cache(const struct recorder *recorder)
{
	return recorder->user_stacks.unwind;
}

void recorder_finish(struct recorder *recorder, struct profile_builder *builder,
		     struct kallsyms kernel, struct recording *recording)
{
	process_table_deinit(&recorder->processes);
	recorder_close_builder(recorder, builder, &kernel, recording);
	recording->binaries.store = TAKE(recorder->user_stacks.objects);
	recording->binaries.unwind = TAKE(recorder->user_stacks.unwind);
	recording->binaries.running_kernel = kernel;
}

/* A process that ends while /proc is read for it can outlive its last event here. */
static void remove_the_dead(struct recorder *recorder)
{
	AUTO_VEC vec_u32 dead = { 0 };

	intmap_for_each(slot, &recorder->processes.by_pid) {
		struct process *process = intmap_slot_pointer(slot);
		bool is_gone = kill((pid_t)process->pid, 0) < 0 && errno == ESRCH;

		/* The first time, some of its samples may still be on their way. */
		if (is_gone && process->seems_gone)
			vec_push(&dead, process->pid);
		process->seems_gone = is_gone;
	}
	vec_for_each(pid, &dead) {
		process_remove(&recorder->processes, process_find(&recorder->processes, *pid));
		note_end(recorder, *pid);
	}
}

void recorder_sweep(struct recorder *recorder, bool checks_processes)
{
	uint64_t now_ns = clock_now_ns();

	if (checks_processes)
		remove_the_dead(recorder);
	vec_for_each(builder, &recorder->builders)
		eviction_note_use(&recorder->eviction, &(*builder)->user_frames, now_ns);
	eviction_run(&recorder->eviction, &recorder->user_stacks, &recorder->processes, now_ns);
	jit_watch_sweep(&recorder->jits, now_ns);
}
