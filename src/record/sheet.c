#include "record/sheet.h"

#include "analysis/comments.h"
#include "base/caller.h"
#include "record/own_hooks.h"

static void describe_values(struct profile *profile, const struct sheet_options *options)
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

struct sheet *sheet_new(const struct sheet_options *options, struct device_watch *devices,
			const kernel_marks *marks)
{
	struct sheet *sheet = xmalloc(sizeof(*sheet));
	struct profile *profile = profile_new();

	*sheet = (struct sheet){
		.options = *options,
		.profile = profile,
		.kernel_frames.profile = profile,
		.user_frames.profile = profile,
		.jit_frames.profile = profile,
		.python_frames.profile = profile,
		.devices = { .watch = devices, .marks = marks, .profile = profile },
	};
	describe_values(profile, options);
	sheet->keys = label_keys_in(profile);
	return sheet;
}

void sheet_free(struct sheet *sheet)
{
	kernel_frames_deinit(&sheet->kernel_frames);
	user_frames_deinit(&sheet->user_frames);
	jit_frames_deinit(&sheet->jit_frames);
	python_frames_deinit(&sheet->python_frames);
	sample_devices_deinit(&sheet->devices);
	profile_free(sheet->profile);
	vec_free(&sheet->unsettled);
	free(sheet);
}

bool sheet_takes(const struct sheet *sheet, const struct event *sample)
{
	const struct sheet_options *options = &sheet->options;

	return sample->sample.counter - options->first_counter < options->counter_count &&
	       sample->time_ns >= options->start_ns &&
	       (!options->end_ns || sample->time_ns < options->end_ns);
}

static uint32_t marker(struct sheet *sheet, enum stack_end end)
{
	if (!sheet->markers[end]) {
		AUTO_FREE char *name = xasprintf(INCOMPLETE_PREFIX "%s]", stack_end_reason(end));

		sheet->markers[end] = profile_add_location(sheet->profile, (struct location){ 0 });
		profile_set_name(sheet->profile, sheet->markers[end], name, name);
	}
	return sheet->markers[end];
}

void sheet_add(struct sheet *sheet, const struct event *event, struct draft draft,
	       const vec_u32 *locations, enum stack_end end)
{
	const struct sample_event *sample = &event->sample;
	struct recording_stats *stats = &sheet->stats;

	if (end != STACK_WHOLE)
		draft.stack = profile_push_frame(sheet->profile, 0, marker(sheet, end));
	for (size_t i = locations->count; i-- > 0;)
		draft.stack = profile_push_frame(sheet->profile, draft.stack, locations->items[i]);
	if (sheet->options.timeline)
		draft.epoch_ns =
			(sample->wait_start_ns ?: event->time_ns) + sheet->options.epoch_offset_ns;
	draft.counter -= sheet->options.first_counter;
	if (draft.whose.awaits_reading)
		vec_push(&sheet->unsettled, draft);
	else
		draft_commit(&draft, &sheet->keys, &sheet->devices);
	stats->samples++;
	if (draft.counter < MAX_EVENTS)
		stats->samples_by_counter[draft.counter]++;
	stats->cpu_ns += draft.counter ? 0 : sample->weight;
	stats->has_other_users |= !sample->is_bystander && sample->uid != caller_uid();
	stats->stacks[end]++;
	stats->unwound_in_user_space += sample->registers != NULL;
}

static void settle_drafts(struct sheet *sheet, bool is_last_chance)
{
	struct device_watch *watch = sheet->devices.watch;
	size_t kept = 0;

	vec_for_each(draft, &sheet->unsettled) {
		attribution_settle(watch, &draft->whose,
				   device_users_find(&watch->users, draft->pid, draft->image),
				   draft->time_ns, is_last_chance);
		if (draft->whose.awaits_reading)
			sheet->unsettled.items[kept++] = *draft;
		else
			draft_commit(draft, &sheet->keys, &sheet->devices);
	}
	sheet->unsettled.count = kept;
}

void sheet_end_batch(struct sheet *sheet)
{
	settle_drafts(sheet, false);
	jit_frames_end_batch(&sheet->jit_frames);
}

void sheet_finish(struct sheet *sheet, const struct kallsyms *kernel, struct recorded_files *files,
		  struct recording *recording)
{
	SCOPED(bases_deinit) struct bases bases = { 0 };

	settle_drafts(sheet, true);
	sample_devices_finish(&sheet->devices);
	*recording = (struct recording){
		.profile = TAKE(sheet->profile),
		.stats = sheet->stats,
		.kernel_symbols_hidden =
			sheet->kernel_frames.frames.count && !kernel->symbols.count,
	};
	user_frames_finish(&sheet->user_frames, &bases, recording);
	if (files)
		recorded_files_finish(files, &bases, recording);
	jit_frames_finish(&sheet->jit_frames, &recording->notes);
	python_frames_finish(&sheet->python_frames, recording);
	if (sheet->options.hooks && sheet->options.hooks->programs.count)
		own_hooks_set_apart(sheet->options.hooks, &sheet->kernel_frames, kernel);
	kernel_frames_finish(&sheet->kernel_frames, kernel, &bases, sheet->options.defers_names);
}
