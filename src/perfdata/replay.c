#include "perfdata/replay.h"

#include <errno.h>

#include "analysis/gpu/devices.h"
#include "base/clock.h"
#include "format/import.h"
#include "perfdata/art_frames.h"
#include "perfdata/chain_roots.h"
#include "perfdata/events.h"
#include "perfdata/recorded_files.h"
#include "perfdata/recorded_kernel.h"
#include "profile/metadata.h"
#include "record/recorder.h"
#include "symbol/symbolize.h"

#define MAX_KINDS (MAX_SAMPLE_TYPES / 2)
#define NO_STREAM UINT32_MAX

struct replay {
	struct perf_facts facts;
	struct recorded_files files;
	struct recorded_kernel kernel;

	/* Made at the first event, when the file has described its own. */
	struct recorder *recorder;
	struct profile_builder *builder;
	struct pool names;
	struct foreign_files foreign_files;
	vec_u32 stream_of_event; /* 0 for cpu-clock, and else the id of its name */
	bool has_cpu_clock, is_over_limit, has_false_time;
};

static void replay_deinit(struct replay *replay)
{
	recorder_free(replay->recorder);
	recorded_files_deinit(&replay->files);
	recorded_kernel_deinit(&replay->kernel);
	perf_facts_deinit(&replay->facts);
	pool_deinit(&replay->names);
	vec_free(&replay->stream_of_event);
}

static bool is_software(const struct perf_event *event, uint64_t config)
{
	return event->attr.type == PERF_TYPE_SOFTWARE && event->attr.config == config;
}

/* Events of one name share their columns. */
static uint32_t stream_of(struct replay *replay, const struct perf_event *event)
{
	AUTO_FREE char *name = perf_event_name(event);

	if (is_software(event, PERF_COUNT_SW_DUMMY))
		return NO_STREAM;
	if (is_software(event, PERF_COUNT_SW_CPU_CLOCK)) {
		replay->has_cpu_clock = true;
		return 0;
	}
	return pool_intern_text(&replay->names, *name ? name : "unnamed");
}

static void start_recorder(struct replay *replay)
{
	AUTO_VEC VEC(struct subscription) subscriptions = { 0 };
	struct builder_options options = { .timeline = true,
					   .epoch_offset_ns = replay->facts.epoch_offset_ns };

	recorded_kernel_prefetch(&replay->kernel, &replay->facts);
	vec_for_each(event, &replay->facts.events) {
		uint32_t stream = stream_of(replay, event);
		const struct perf_event_attr *attr = &event->attr;

		vec_push(&replay->stream_of_event, stream);
		options.timeline &= stream == NO_STREAM || (attr->sample_type & PERF_SAMPLE_TIME);
		if (!stream)
			options.period_ns = attr->freq ? NS_PER_S / (attr->sample_freq ?: 1)
						       : attr->sample_period;
	}
	replay->is_over_limit = pool_count(&replay->names) >= MAX_KINDS;
	uint32_t named = replay->is_over_limit ? 0 : pool_count(&replay->names);

	if (replay->has_cpu_clock || !named)
		vec_push(&subscriptions, (struct subscription){ sample_kinds[KIND_CPU], 0 });
	for (uint32_t stream = 1; stream <= named; stream++)
		vec_push(&subscriptions,
			 (struct subscription){
				 sample_kind_of_event(pool_text(&replay->names, stream)), stream });
	options.subscriptions = subscriptions.items;
	options.subscription_count = subscriptions.count;
	replay->foreign_files = recorded_files_for_recorder(&replay->files);
	replay->recorder = recorder_new(&(struct recorder_options){
		.max_depth = MAX_KERNEL_FRAMES + MAX_USER_FRAMES,
		.tracks_all = true,
		.runtimes_left_out = runtimes_with_walkers(),
		.files = &replay->foreign_files,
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
		recorder_forget_stacks(replay->recorder);
		return;
	}
	if (event.kind == EVENT_MAP)
		recorded_files_register(&replay->files, &event.map);
	if (event.kind == EVENT_SAMPLE) {
		replay->is_over_limit |= event.sample.stream >= replay->stream_of_event.count ||
					 replay->builder->stats.samples == MAX_SAMPLES;
		replay->has_false_time |=
			event.time_ns + replay->builder->options.epoch_offset_ns > INT64_MAX;
		if (replay->is_over_limit)
			return;
		replay->files.sample_ns = event.time_ns;
		event.sample.stream = replay->stream_of_event.items[event.sample.stream];
		if (event.sample.stream == NO_STREAM)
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

/* perf waits for an exec only where it samples a command of its own, from its start. */
static bool is_whole_run(const struct perf_facts *facts)
{
	vec_for_each(event, &facts->events)
		if (event->attr.enable_on_exec && !is_software(event, PERF_COUNT_SW_DUMMY))
			return true;
	return false;
}

static void add_facts(const struct perf_facts *facts, struct recording *recording)
{
	SCOPED(device_table_deinit) struct device_table devices = { 0 };
	struct profile *profile = recording->profile;

	device_table_add(&devices, DEVICE_CPU, facts->cpu_model ?: "unknown model");
	device_table_count(&devices, profile);
	if (profile_find_type(profile, "cpu") >= 0)
		device_table_write(&devices, NULL, profile);
	if (facts->host)
		profile_add_fact(profile, FACT_HOST, facts->host);
	if (facts->kernel_release)
		profile_add_fact(profile, FACT_KERNEL, facts->kernel_release,
				 facts->architecture ?: "");
	/* Not FACT_RECORDED: a file that was not found has no link-time addresses. */
	profile_add_fact(profile, FACT_IMPORTED, facts->is_simpleperf ? "simpleperf" : "perf",
			 CTPROF_VERSION);
	if (is_whole_run(facts))
		profile_add_fact(profile, FACT_WHOLE_RUN);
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
				 MAX_KINDS - 1, MAX_SAMPLES);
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

	recorded_kernel_set_build_ids(&replay.facts, profile);
	binaries_mark_executable(&recording->binaries, profile);
	binaries_complete(&recording->binaries, profile, options->sources);
	symbolize_objects(profile, &recording->binaries, &recording->notes);
	chain_roots_accept(recording);
	if (!options->shows_interpreter_frames)
		art_frames_hide(profile, &replay.files.java_locations);
	set_times(profile);
	add_facts(&replay.facts, recording);
	return 0;
}
