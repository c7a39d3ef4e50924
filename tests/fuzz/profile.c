/* All that becomes of a profile once it has been read. */
#include "fuzz.h"

#include "analysis/flame/flame_svg.h"
#include "base/clock.h"
#include "cli/command.h"
#include "fleet/usage.h"
#include "load/load.h"
#include "perfdata/replay.h"
#include "profile/merge.h"
#include "web/snapshot.h"

/*
 * Within its limits, ctprof gives each counted sample an entry in an nflxprofile, and each second a
 * column in a heat map. Past these, libFuzzer would spend all its time on that.
 */
#define MAX_ENTRIES 2000
#define MAX_SECONDS 200

static bool has_many_entries(const struct profile *profile)
{
	struct measure count = measure_default(profile, MEASURE_COUNT);

	vec_for_each(sample, &profile->samples)
		if (measure_of(&count, profile, sample) > MAX_ENTRIES)
			return true;
	return false;
}

static bool has_many_seconds(const struct profile *profile)
{
	struct timeline timeline = profile_timeline(profile);

	return timeline_offset(&timeline, timeline.end_ns) > MAX_SECONDS * (int64_t)NS_PER_S;
}

/* NULL if it is refused. A format of NULL is replaced by the file's own. */
static struct profile *read_as(const struct fuzz_file *file, const struct format **format)
{
	SCOPED(import_deinit) struct import import = { .profile = profile_new(), .ordinal = 1 };
	SCOPED(recording_deinit) struct recording recording = { 0 };
	struct replay_options options = { .sources = &(struct binary_sources){ 0 } };
	struct error err = { "" };
	int rc = input_open(file->path, &import.input, &err);

	if (!rc && !*format && format_detect(import.input, format, &err) < 0) {
		*format = NULL;
		return NULL;
	}
	if (!rc)
		rc = (*format)->read ? format_read(*format, &import, &err)
				     : replay_perf_data(file->fd, &options, &recording, &err);
	require(!rc || *err.text);
	return rc ? NULL : TAKE(recording.profile) ?: TAKE(import.profile);
}

static void write_as(const struct format *format, const struct profile *profile)
{
	SCOPED(fuzz_file_close) struct fuzz_file file = fuzz_file_of((struct bytes){ 0 });
	struct error err;

	if (format_check_frames(format, profile, &err) < 0 ||
	    format_write(&(struct write_request){ .format = format }, profile, file.fd, &err) < 0)
		return;
	AUTO(profile_free) struct profile *again = read_as(&file, &format);

	/* What ctprof stores, it reads back. */
	require(again || !format->holds_all_types || !profile->sample_types.count);
}

static void merge_with_itself(const struct profile *profile)
{
	SCOPED(merger_deinit) struct merger merger = { 0 };
	struct error err;

	for (int i = 0; i < 2; i++)
		if (merger_add(&merger, profile, &err) < 0)
			return;
	profile_free(merger_finish(&merger));
}

static void draw(const struct profile *profile)
{
	struct view_query query = { .measure = measure_default(profile, MEASURE_WEIGHT) };
	SCOPED(flame_deinit) struct flame flame = { 0 };
	struct error err;

	if (flame_build(profile, &query, &(struct flame_options){ 0 }, &flame, &err) == 0)
		flame_write_svg(&flame, &(struct svg_options){ 0 }, fuzz_sink());
}

static void report_on(const struct fuzz_file *file, const struct format *format,
		      const struct profile *profile)
{
	static const char *const views[][5] = {
		{ "--view=top", "--max-depth=2" },
		{ "--view=top", "--json", "--base-end=1ms" },
		{ "--by=line", "--base-label=pid=1", "--code=user", "--fail-above=5" },
		{ "--by=file", "--hide=a", "--ignore=z" },
		{ "--by=object", "--code=script" },
		{ "--by=pid", "--focus=." },
		{ "--view=callers", "--function=main" },
		{ "--view=source", "--function=main" },
		{ "--view=waits" },
		{ "--view=waits", "--sample-type=samples", "--json" },
		{ "--view=flame", "--flavor=java", "--base-start=1ms", "--idle" },
		{ "--view=flame", "--flavor=nodejs", "--inverted", "--json" },
		{ "--view=flame", "--flavor=nodejs-package", "--base-end=1s", "--elided" },
		{ "--view=flame", "--package-name" },
		{ "--view=events", "--sort=end" },
		{ "--view=threads" },
		{ "--view=devices" },
		{ "--view=ranks" },
		{ "--view=info" },
		{ "--view=info", "--json", "--pid=1", "--since=1970-01-02" },
		{ "--view=heatmap", "--end=100" },
	};

	/* Each reads the file again, which for perf.data is most of the work. */
	size_t count = format->read ? ARRAY_SIZE(views) - has_many_seconds(profile) : 1;

	for (size_t i = 0; i < count; i++) {
		const char *words[3 + ARRAY_SIZE(*views)] = { file->path, "--from", format->name };

		memcpy(words + 3, views[i], sizeof(*views));
		require(fuzz_command(&report_command, words) != EXIT_USAGE);
	}
}

static void use(const struct fuzz_file *file, const struct format **format)
{
	AUTO(profile_free) struct profile *profile = read_as(file, format);
	SCOPED(usage_deinit) struct usage usage = { 0 };
	struct error err;

	if (!profile)
		return;
	vec_for_each(sample, &profile->samples)
		require(sample->time_ns <= INT64_MAX);
	for (const struct format *writer = formats; writer->name; writer++)
		if (writer->write &&
		    (writer != format_find("nflxprofile") || !has_many_entries(profile)))
			write_as(writer, profile);
	merge_with_itself(profile);
	draw(profile);
	usage_read(&usage, profile, true, &err);
	struct datasets shown = { .main = { profile, .title = "" } };
	struct heatmap_grid grid = { 0, 1000000, 3, 3 };

	lanes_build(profile, &shown.main.lanes);
	lanes_write_json(&shown.main.lanes, &grid, fuzz_sink(), &(struct error){ 0 });
	snapshot_write_json(&shown, fuzz_sink());
	lanes_deinit(&shown.main.lanes);
	report_on(file, *format, profile);
}

void fuzz_profile(struct bytes input, const char *const *format_names)
{
	SCOPED(fuzz_file_close) struct fuzz_file file = fuzz_file_of(input);
	const struct format *detected = NULL;

	use(&file, &detected);
	for (; !detected && *format_names; format_names++)
		use(&file, &(const struct format *){ format_find(*format_names) });
}
