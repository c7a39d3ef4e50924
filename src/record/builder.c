#include "record/builder.h"

#include "analysis/comments.h"
#include "os/caller.h"
#include "record/own_hooks.h"

static void describe_values(struct profile *profile, const struct builder_options *options)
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

struct profile_builder *builder_new(const struct builder_options *options,
				    struct device_watch *devices, const kernel_ranges *ranges)
{
	struct profile_builder *builder = xmalloc(sizeof(*builder));
	struct profile *profile = profile_new();

	*builder = (struct profile_builder){
		.options = *options,
		.profile = profile,
		.kernel_frames.profile = profile,
		.user_frames.profile = profile,
		.jit_frames.profile = profile,
		.python_frames.profile = profile,
		.devices = { .watch = devices, .ranges = ranges, .profile = profile },
	};
	describe_values(profile, options);
	builder->keys = label_keys_in(profile);
	return builder;
}

void builder_free(struct profile_builder *builder)
{
	kernel_frames_deinit(&builder->kernel_frames);
	user_frames_deinit(&builder->user_frames);
	jit_frames_deinit(&builder->jit_frames);
	python_frames_deinit(&builder->python_frames);
	sample_devices_deinit(&builder->devices);
	profile_free(builder->profile);
	vec_free(&builder->unsettled);
	free(builder);
}

bool builder_takes(const struct profile_builder *builder, const struct event *sample)
{
	const struct builder_options *options = &builder->options;

	return sample->sample.counter - options->first_counter < options->counter_count &&
	       sample->time_ns >= options->start_ns &&
	       (!options->end_ns || sample->time_ns < options->end_ns);
}

static uint32_t marker(struct profile_builder *builder, enum stack_end end)
{
	if (!builder->markers[end]) {
		AUTO_FREE char *name = xasprintf(INCOMPLETE_PREFIX "%s]", stack_end_reason(end));

		builder->markers[end] =
			profile_add_location(builder->profile, (struct location){ 0 });
		profile_set_name(builder->profile, builder->markers[end], name, name);
	}
	return builder->markers[end];
}

void builder_add(struct profile_builder *builder, const struct event *event,
		 struct pending_sample pending, const vec_u32 *locations, enum stack_end end)
{
	const struct sample_event *sample = &event->sample;
	struct recording_stats *stats = &builder->stats;

	if (end != STACK_WHOLE)
		pending.stack = profile_push_frame(builder->profile, 0, marker(builder, end));
	for (size_t i = locations->count; i-- > 0;)
		pending.stack =
			profile_push_frame(builder->profile, pending.stack, locations->items[i]);
	if (builder->options.timeline)
		pending.epoch_ns = (sample->wait_start_ns ?: event->time_ns) +
				   builder->options.epoch_offset_ns;
	pending.counter -= builder->options.first_counter;
	if (pending.attribution.awaits_reading)
		vec_push(&builder->unsettled, pending);
	else
		pending_sample_commit(&pending, &builder->keys, &builder->devices);
	stats->samples++;
	if (pending.counter < MAX_EVENTS)
		stats->samples_by_counter[pending.counter]++;
	stats->cpu_ns += pending.counter ? 0 : sample->weight;
	stats->has_other_users |= !sample->is_bystander && sample->uid != caller_uid();
	stats->stacks[end]++;
	stats->unwound_in_user_space += sample->registers != NULL;
}

static void settle_pending(struct profile_builder *builder, bool is_last_chance)
{
	struct device_watch *watch = builder->devices.watch;
	size_t kept = 0;

	vec_for_each(pending, &builder->unsettled) {
		attribution_settle(watch, &pending->attribution,
				   device_users_find(&watch->users, pending->pid, pending->image),
				   pending->time_ns, is_last_chance);
		if (pending->attribution.awaits_reading)
			builder->unsettled.items[kept++] = *pending;
		else
			pending_sample_commit(pending, &builder->keys, &builder->devices);
	}
	builder->unsettled.count = kept;
}

void builder_end_batch(struct profile_builder *builder)
{
	settle_pending(builder, false);
	jit_frames_end_batch(&builder->jit_frames);
}

void builder_finish(struct profile_builder *builder, const struct kallsyms *kernel,
		    struct recorded_files *files, struct recording *recording)
{
	SCOPED(bases_deinit) struct bases bases = { 0 };

	settle_pending(builder, true);
	sample_devices_finish(&builder->devices);
	*recording = (struct recording){
		.profile = TAKE(builder->profile),
		.stats = builder->stats,
		.kernel_symbols_hidden =
			builder->kernel_frames.frames.count && !kernel->symbols.count,
	};
	user_frames_finish(&builder->user_frames, &bases, recording);
	if (files)
		recorded_files_finish(files, &bases, recording);
	jit_frames_finish(&builder->jit_frames, &recording->notes);
	python_frames_finish(&builder->python_frames, recording);
	if (builder->options.hooks && builder->options.hooks->programs.count)
		own_hooks_set_apart(builder->options.hooks, &builder->kernel_frames, kernel);
	kernel_frames_finish(&builder->kernel_frames, kernel, &bases,
			     builder->options.defers_names);
}
