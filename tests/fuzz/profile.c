/* All that becomes of a profile once it has been read. */
#include "fuzz.h"

#include <unistd.h>

#include "cli/command.h"
#include "cli/load.h"
#include "fleet/usage.h"
#include "profile/merge.h"
#include "record/replay.h"
#include "web/snapshot.h"

/* With this many, libFuzzer would spend its time on few inputs. */
#define MAX_FRAMES_TO_SHOW 20000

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

static void report_on(const struct fuzz_file *file, const struct format *format)
{
	static const char *const views[][5] = {
		{ "--view=top", "--max-depth=2" },
		{ "--view=top", "--json", "--base-end=1ms" },
		{ "--view=flame", "--flavor=java", "--base-start=1ms", "--idle" },
		{ "--view=flame", "--flavor=nodejs", "--inverted", "--json" },
		{ "--view=flame", "--flavor=nodejs-package", "--base-end=1s", "--elided" },
		{ "--view=flame", "--package-name" },
		{ "--view=heatmap", "--end=100" },
		{ "--view=events", "--sort=end" },
		{ "--view=threads" },
		{ "--view=devices" },
		{ "--view=info" },
		{ "--view=info", "--json", "--pid=1", "--since=1970-01-02" },
	};

	/* Each reads the file again, which for perf.data is most of the work. */
	for (size_t i = 0; i < (format->read ? ARRAY_SIZE(views) : 1); i++) {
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

	if (!profile || profile->stacks.count > MAX_FRAMES_TO_SHOW)
		return;
	for (const struct format *writer = formats; writer->name; writer++)
		if (writer->write)
			write_as(writer, profile);
	merge_with_itself(profile);
	usage_read(&usage, profile, true, &err);
	snapshot_write_json(&(struct subjects){ .main = { profile, .title = "" } }, fuzz_sink());
	report_on(file, *format);
}

void fuzz_profile(struct bytes input, const char *const *format_names)
{
	SCOPED(fuzz_file_close) struct fuzz_file file = fuzz_file_of(input);
	const struct format *detected = NULL;

	use(&file, &detected);
	for (; !detected && *format_names; format_names++)
		use(&file, &(const struct format *){ format_find(*format_names) });
}
