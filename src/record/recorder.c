#include "record/recorder.h"

#include "analysis/comments.h"
#include "base/clock.h"
#include "process/rank.h"
#include "record/draft.h"
#include "record/kernel_frames.h"
#include "record/user_stack.h"

#define REREAD_INTERVAL_NS (100 * NS_PER_MS)

struct recorder {
	struct recorder_options options;
	struct profile *profile;
	struct recording_stats stats;

	struct process_table processes;
	vec_u32 unknown_pids;
	struct object_store *objects;
	struct unwind_cache *unwind;

	struct kernel_frames kernel_frames;
	struct user_frames user_frames;
	struct jit_frames jit_frames;
	struct user_stacks user_stacks;
	struct sample_devices devices;
	struct label_keys keys;
	uint32_t markers[STACK_END_COUNT]; /* locations; 0 until needed */
	VEC(struct draft) unsettled;
	vec_u32 locations; /* scratch */
};

static void describe_values(struct profile *profile, const struct recorder_options *options)
{
	profile_add_sample_type(profile, "samples", "count");
	size_t cpu = profile_add_sample_type(profile, "cpu", "nanoseconds");

	profile->period_type = profile->sample_types.items[cpu];
	profile->period = (int64_t)options->period_ns;
	profile->default_sample_type = profile->period_type.type;
	for (size_t i = 1; i < options->counter_count; i++) {
		AUTO_FREE char *samples = xasprintf("%s_samples", options->counters[i]->name);

		profile_add_sample_type(profile, samples, "count");
		profile_add_sample_type(profile, options->counters[i]->name,
					options->counters[i] == &off_cpu_counter ? "nanoseconds"
										 : "count");
	}
}

struct recorder *recorder_new(const struct recorder_options *options)
{
	struct recorder *recorder = xcalloc(1, sizeof(*recorder));
	struct profile *profile = profile_new();

	recorder->options = *options;
	recorder->profile = recorder->kernel_frames.profile = recorder->user_frames.profile =
		profile;
	recorder->jit_frames.profile = profile;
	recorder->objects = object_store_new();
	recorder->unwind = unwind_cache_new();
	recorder->user_stacks = (struct user_stacks){
		.objects = recorder->objects,
		.unwind = recorder->unwind,
		.frames = &recorder->user_frames,
		.jit = &recorder->jit_frames,
		.files = options->files,
		.tables = options->tables,
	};
	if (options->files) {
		object_store_set_finder(recorder->objects, recorded_files_find, options->files);
		recorder->jit_frames.trusts_old_maps = recorded_here(options->files->facts);
	}
	recorder->devices =
		(struct sample_devices){ options->devices, options->marks, .profile = profile };
	describe_values(profile, options);
	recorder->keys = label_keys_in(profile);
	return recorder;
}

void recorder_free(struct recorder *recorder)
{
	if (!recorder)
		return;
	kernel_frames_deinit(&recorder->kernel_frames);
	user_frames_deinit(&recorder->user_frames);
	jit_frames_deinit(&recorder->jit_frames);
	sample_devices_deinit(&recorder->devices);
	process_table_deinit(&recorder->processes);
	unwind_cache_free(recorder->unwind);
	object_store_free(recorder->objects);
	profile_free(recorder->profile);
	vec_free(&recorder->user_stacks.walked);
	vec_free(&recorder->unknown_pids);
	vec_free(&recorder->unsettled);
	vec_free(&recorder->locations);
	free(recorder);
}

static struct object *open_executable(struct recorder *recorder, struct process *process,
				      uint32_t tid)
{
	if (!process->executable.backing)
		return NULL;
	return process_open_backing(process, &process->executable, tid, recorder->objects)->object;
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

/* Sets `*user_count` to how many of the locations are user frames. */
static enum stack_end collect_locations(struct recorder *recorder, const struct event *event,
					size_t *user_count)
{
	const struct sample_event *sample = &event->sample;
	size_t max_depth = recorder->options.max_depth;
	size_t first = sample->wait_start_ns && recorder->options.marks
			       ? kernel_marks_hook_frames(recorder->options.marks, sample)
			       : 0;

	for (size_t i = first; i < sample->kernel_count && i - first < max_depth; i++)
		vec_push(&recorder->locations,
			 kernel_frames_location(&recorder->kernel_frames,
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
		user_frames_count_executable(&recorder->user_frames, executable);
	size_t kernel_count = recorder->locations.count;
	enum stack_end end = user_stack_resolve(&recorder->user_stacks, process, event,
						max_depth - kernel_count, &recorder->locations);

	*user_count = recorder->locations.count - kernel_count;
	return end;
}

static uint32_t marker(struct recorder *recorder, enum stack_end end)
{
	if (!recorder->markers[end]) {
		AUTO_FREE char *name = xasprintf(INCOMPLETE_PREFIX "%s]", stack_end_reason(end));

		recorder->markers[end] =
			profile_add_location(recorder->profile, (struct location){ 0 });
		profile_set_name(recorder->profile, recorder->markers[end], name, name);
	}
	return recorder->markers[end];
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

static void add_sample(struct recorder *recorder, const struct event *event)
{
	const struct sample_event *sample = &event->sample;
	const struct recorder_options *options = &recorder->options;
	struct recording_stats *stats = &recorder->stats;
	vec_u32 *locations = &recorder->locations;
	size_t user_count = 0;

	if (sample->is_bystander && !sample_devices_serves_targets(&recorder->devices, event))
		return;
	locations->count = 0;
	enum stack_end end = collect_locations(recorder, event, &user_count);
	struct process *process = process_find(&recorder->processes, event->pid);
	struct draft draft = draft_of(recorder->profile, event);

	if (end != STACK_WHOLE)
		vec_push(locations, marker(recorder, end));
	for (size_t i = locations->count; i-- > 0;)
		draft.stack =
			profile_push_frame(recorder->profile, draft.stack, locations->items[i]);
	if (options->timeline)
		draft.epoch_ns =
			(sample->wait_start_ns ?: event->time_ns) + options->epoch_offset_ns;
	draft.rank = rank_of(recorder, process, event);
	draft.whose = sample_devices_attribute(&recorder->devices, event, process,
					       recorder->user_stacks.walked.items, user_count);
	if (draft.whose.awaits_reading)
		vec_push(&recorder->unsettled, draft);
	else
		draft_commit(&draft, &recorder->keys, &recorder->devices);
	stats->samples++;
	if (sample->counter < MAX_EVENTS)
		stats->samples_by_counter[sample->counter]++;
	stats->stacks[end]++;
	stats->unwound_in_user_space += sample->registers != NULL;
}

static void settle_drafts(struct recorder *recorder, bool is_last_chance)
{
	struct device_watch *watch = recorder->devices.watch;
	size_t kept = 0;

	vec_for_each(draft, &recorder->unsettled) {
		attribution_settle(watch, &draft->whose,
				   device_users_find(&watch->users, draft->pid, draft->image),
				   draft->time_ns, is_last_chance);
		if (draft->whose.awaits_reading)
			recorder->unsettled.items[kept++] = *draft;
		else
			draft_commit(draft, &recorder->keys, &recorder->devices);
	}
	recorder->unsettled.count = kept;
}

static void forget_layout(struct recorder *recorder, uint32_t pid)
{
	if (recorder->options.tables)
		tables_forget(recorder->options.tables, pid);
}

static void add_mapping(struct recorder *recorder, struct process *process,
			const struct event *event)
{
	bool had_executable = process->executable.backing;

	if (process_map(&recorder->processes, process, &event->map, event->time_ns) &&
	    recorder->options.tables)
		tables_note_change(recorder->options.tables, process->pid);
	if (!had_executable && process->pid == recorder->options.main_pid)
		recorder->user_frames.main_executable =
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
	}
}

/* Nothing that we know may hold any more, nor even which processes descend from the target. */
static void start_afresh(struct recorder *recorder)
{
	intmap_for_each(slot, &recorder->processes.by_pid) {
		vec_push(&recorder->unknown_pids, slot->key);
		forget_layout(recorder, slot->key);
	}
	process_table_deinit(&recorder->processes);
	recorder->options.tracks_all = true;
	recorder->stats.mapping_gaps++;
}

void recorder_handle(void *context, const struct event *event)
{
	struct recorder *recorder = context;
	struct process *process = process_find(&recorder->processes, event->pid);

	switch (event->kind) {
	case EVENT_SAMPLE:
		add_sample(recorder, event);
		break;
	case EVENT_PROCESS:
		process_begin(&recorder->processes, event->pid);
		break;
	case EVENT_FORK:
		add_task(recorder, process, event);
		break;
	case EVENT_EXEC:
		forget_layout(recorder, event->pid);
		if (process || recorder->options.tracks_all)
			process_exec(&recorder->processes, event->pid);
		break;
	case EVENT_EXIT:
		if (process && process_end_thread(&recorder->processes, process, event->tid)) {
			forget_layout(recorder, event->pid);
			sample_devices_note_exit(&recorder->devices, event->pid);
		}
		break;
	case EVENT_MAP:
		if (process)
			add_mapping(recorder, process, event);
		break;
	case EVENT_KERNEL_CODE:
		kernel_frames_note_code(&recorder->kernel_frames, &event->kernel_code);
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
	settle_drafts(recorder, false);
	jit_frames_end_batch(&recorder->jit_frames, &recorder->processes);
	unwind_cache_trim(recorder->unwind);
	return recorder->options.tables &&
	       tables_publish(recorder->options.tables, &recorder->processes);
}

const struct recording_stats *recorder_stats(const struct recorder *recorder)
{
	return &recorder->stats;
}

bool recorder_has_kernel_frames(const struct recorder *recorder)
{
	return recorder->kernel_frames.frames.count > 0;
}

void recorder_finish(struct recorder *recorder, struct kallsyms kernel, struct recording *recording)
{
	SCOPED(bases_deinit) struct bases bases = { 0 };
	struct binaries *binaries = &recording->binaries;

	settle_drafts(recorder, true);
	sample_devices_finish(&recorder->devices);
	*recording =
		(struct recording){ .profile = TAKE(recorder->profile), .stats = recorder->stats };
	binaries->store = TAKE(recorder->objects);
	binaries->unwind = TAKE(recorder->unwind);
	binaries->running_kernel = kernel;
	recording->kernel_symbols_hidden =
		recorder_has_kernel_frames(recorder) && !binaries->running_kernel.symbols.count;
	user_frames_finish(&recorder->user_frames, &bases, recording);
	if (recorder->options.files)
		recorded_files_finish(recorder->options.files, &bases, recording);
	jit_frames_finish(&recorder->jit_frames, &recording->notes);
	kernel_frames_finish(&recorder->kernel_frames, &binaries->running_kernel, &bases,
			     recorder->options.defers_names);
}
