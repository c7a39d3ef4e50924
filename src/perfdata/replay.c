#include "perfdata/replay.h"

#include <errno.h>

#include "analysis/comments.h"
#include "analysis/devices.h"
#include "base/clock.h"
#include "format/import.h"
#include "perfdata/art_frames.h"
#include "perfdata/chain_roots.h"
#include "perfdata/events.h"
#include "perfdata/recorded_kernel.h"
#include "record/recorder.h"
#include "symbol/symbolize.h"

#define MAX_COUNTERS (MAX_SAMPLE_TYPES / 2)
#define NO_COUNTER UINT32_MAX

struct replay {
	struct perf_facts facts;
	struct recorded_files files;
	struct recorded_kernel kernel;

	/* Made at the first event, when the file has described its own. */
	struct recorder *recorder;
	struct profile_builder *builder;
	struct pool names;
	struct counter own_counters[MAX_COUNTERS];
	const struct counter *counters[MAX_COUNTERS];
	vec_u32 counter_of_event;
	bool has_cpu_clock, is_over_limit, has_false_time;
};

static void replay_deinit(struct replay *replay)
{
	recorder_free(replay->recorder);
	recorded_files_deinit(&replay->files);
	recorded_kernel_deinit(&replay->kernel);
	perf_facts_deinit(&replay->facts);
	pool_deinit(&replay->names);
	vec_free(&replay->counter_of_event);
}

static bool is_software(const struct perf_event *event, uint64_t config)
{
	return event->attr.type == PERF_TYPE_SOFTWARE && event->attr.config == config;
}

/* Events of one name share their columns. The first two are cpu-clock's. */
static uint32_t add_counter(struct replay *replay, const struct perf_event *event)
{
	AUTO_FREE char *name = perf_event_name(event);

	if (is_software(event, PERF_COUNT_SW_DUMMY))
		return NO_COUNTER;
	if (is_software(event, PERF_COUNT_SW_CPU_CLOCK)) {
		replay->has_cpu_clock = true;
		return 0;
	}
	uint32_t index = pool_intern_text(&replay->names, *name ? name : "unnamed");

	if (index >= MAX_COUNTERS)
		return NO_COUNTER;
	replay->own_counters[index].name = pool_text(&replay->names, index);
	replay->counters[index] = &replay->own_counters[index];
	return index;
}

static void start_recorder(struct replay *replay)
{
	struct builder_options options = {
		.counters = replay->counters,
		.timeline = true,
		.epoch_offset_ns = replay->facts.epoch_offset_ns,
	};

	recorded_kernel_prefetch(&replay->kernel, &replay->facts);
	replay->counters[0] = &counters[0];
	vec_for_each(event, &replay->facts.events) {
		uint32_t counter = add_counter(replay, event);
		const struct perf_event_attr *attr = &event->attr;

		vec_push(&replay->counter_of_event, counter);
		options.timeline &= counter == NO_COUNTER || (attr->sample_type & PERF_SAMPLE_TIME);
		if (!counter)
			options.period_ns = attr->freq ? NS_PER_S / (attr->sample_freq ?: 1)
						       : attr->sample_period;
	}
	options.counter_count = pool_count(&replay->names) + 1;
	replay->is_over_limit = options.counter_count > MAX_COUNTERS;
	options.counter_count = replay->is_over_limit ? 1 : options.counter_count;
	replay->recorder = recorder_new(&(struct recorder_options){
		.max_depth = MAX_KERNEL_FRAMES + MAX_USER_FRAMES,
		.tracks_all = true,
		.files = &replay->files,
	});
	replay->builder = recorder_add_builder(replay->recorder, &options);
}

static void handle(void *context, const struct event *given)
{
	struct replay *replay = context;
	struct event event = *given;

	if (!replay->recorder)
		start_recorder(replay);
	if (event.kind == EVENT_KERNEL_CODE) {
		kernel_programs_note(&replay->builder->kernel_frames.recorded, &event);
		return;
	}
	if (event.kind == EVENT_MAP)
		recorded_files_register(&replay->files, &event.map);
	if (event.kind == EVENT_SAMPLE) {
		replay->is_over_limit |= event.sample.counter >= replay->counter_of_event.count ||
					 replay->builder->stats.samples == MAX_SAMPLES;
		replay->has_false_time |=
			event.time_ns + replay->builder->options.epoch_offset_ns > INT64_MAX;
		if (replay->is_over_limit)
			return;
		replay->files.sample_ns = event.time_ns;
		event.sample.counter = replay->counter_of_event.items[event.sample.counter];
		if (event.sample.counter == NO_COUNTER)
			return;
	}
	recorder_handle(replay->recorder, &event);
}

static void set_times(struct profile *profile)
{
	uint64_t first_ns = UINT64_MAX, last_ns = 0;

	vec_for_each(sample, &profile->samples) {
		first_ns = sample->time_ns < first_ns ? sample->time_ns : first_ns;
		last_ns = sample->time_ns > last_ns ? sample->time_ns : last_ns;
	}
	if (!last_ns)
		return;
	profile->time_ns = (int64_t)first_ns;
	profile->duration_ns = value_sum((int64_t)(last_ns - first_ns), profile->period ?: 1);
}

/* The recorder always has columns for CPU time. */
static void drop_cpu_columns(struct profile *profile)
{
	size_t dropped = samples_index(1), kept = profile->sample_types.count - dropped;
	int64_t *values = profile->values.items;

	for (size_t i = 0; i < profile->samples.count; i++)
		memmove(values + i * kept, values + i * (dropped + kept) + dropped,
			kept * sizeof(*values));
	profile->values.count = profile->samples.count * kept;
	memmove(profile->sample_types.items, profile->sample_types.items + dropped,
		kept * sizeof(struct value_type));
	profile->sample_types.count = kept;
	profile->period_type = profile->sample_types.items[weight_index(0)];
	profile->default_sample_type = profile->period_type.type;
}

/* perf waits for an exec only where it samples a command of its own, from its start. */
static bool is_whole_run(const struct perf_facts *facts)
{
	vec_for_each(event, &facts->events)
		if (event->attr.enable_on_exec && !is_software(event, PERF_COUNT_SW_DUMMY))
			return true;
	return false;
}

static void add_comments(const struct perf_facts *facts, struct recording *recording)
{
	SCOPED(device_table_deinit) struct device_table devices = { 0 };
	struct profile *profile = recording->profile;

	device_table_add(&devices, DEVICE_CPU, facts->cpu_model ?: "unknown model");
	device_table_count(&devices, profile);
	if (profile_find_type(profile, "cpu") >= 0)
		device_table_write(&devices, NULL, profile);
	if (facts->host)
		profile_add_comment(profile, "# Host: %s", facts->host);
	if (facts->kernel_release)
		profile_add_comment(profile, "# Kernel: %s %s", facts->kernel_release,
				    facts->architecture ?: "");
	/* Not VERSION_COMMENT: a file that was not found has no link-time addresses. */
	profile_add_comment(profile, "# From %s, by ctprof " CTPROF_VERSION,
			    facts->is_simpleperf ? "simpleperf" : "perf");
	if (is_whole_run(facts))
		profile_add_comment(profile, WHOLE_RUN_COMMENT);
	recording->stats.losses.samples[LOSS_RING_FULL] = facts->lost_records > facts->lost_samples
								  ? facts->lost_records
								  : facts->lost_samples;
	recording_add_counts(recording);
}

int replay_perf_data(int fd, const struct replay_options *options, struct recording *recording,
		     struct error *err)
{
	SCOPED(replay_deinit) struct replay replay = { .files.cache = options->sources->cache };

	replay.files.facts = &replay.facts;
	int rc = perf_data_replay(fd, &replay.facts, handle, &replay, err);

	if (rc < 0)
		return rc;
	if (!replay.recorder)
		start_recorder(&replay);
	if (replay.is_over_limit)
		return error_set(err, -EFBIG,
				 "it has over %d events or %d samples, or describes an event late",
				 MAX_COUNTERS - 1, MAX_SAMPLES);
	if (replay.has_false_time)
		return error_set(err, -EBADMSG,
				 "a sample's time is damaged: it is after the year 2262");
	struct kallsyms kernel;

	if (replay.builder->kernel_frames.frames.count)
		recorded_kernel_symbols(&replay.kernel, &replay.facts, options->sources->cache,
					&kernel);
	else
		kallsyms_parse(NULL, &kernel);
	recorder_finish(replay.recorder, replay.builder, kernel, recording);
	struct profile *profile = recording->profile;

	if (!replay.has_cpu_clock && pool_count(&replay.names))
		drop_cpu_columns(profile);
	recorded_kernel_set_build_ids(&replay.facts, profile);
	binaries_mark_executable(&recording->binaries, profile);
	binaries_complete(&recording->binaries, profile, options->sources);
	symbolize_objects(profile, &recording->binaries, &recording->notes);
	chain_roots_accept(recording);
	if (!options->shows_interpreter_frames)
		art_frames_hide(profile, &replay.files.java_locations);
	set_times(profile);
	add_comments(&replay.facts, recording);
	return 0;
}
