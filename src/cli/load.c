#include "cli/load.h"

#include <errno.h>
#include <inttypes.h>

#include "analysis/clock_range.h"
#include "analysis/comments.h"
#include "analysis/prune.h"
#include "base/file.h"
#include "cli/command.h"
#include "profile/merge.h"
#include "record/replay.h"

void loaded_deinit(struct loaded *loaded)
{
	profile_free(loaded->profile);
	vec_for_each(file, &loaded->files) {
		free(file->name);
		text_list_deinit(&file->types);
	}
	vec_free(&loaded->files);
}

static void note_shortfalls(struct import *import, const struct recording *recording)
{
	const struct recording_stats *stats = &recording->stats;

	if (stats_lost(stats))
		import_note(import, "%" PRIu64 " samples were lost while it was recorded",
			    stats_lost(stats));
	for (enum stack_end end = STACK_WHOLE + 1; end < STACK_END_COUNT; end++)
		if (stats->stacks[end])
			import_note(import,
				    "%" PRIu64 " of %" PRIu64 " stacks are incomplete: %s%s",
				    stats->stacks[end], stats->samples, stack_end_reason(end),
				    stack_end_remedy(end));
	if (recording->kernel_symbols_hidden)
		import_note(import,
			    "kernel frames have no names. Convert it as root where it was "
			    "recorded, or put that boot's /proc/kallsyms in a --binary-cache");
}

static int read_perf_data(struct import *import, struct load_options *options, struct error *err)
{
	struct symbol_options *symbols = &options->symbols;
	struct replay_options how = { &symbols->sources, options->shows_interpreter_frames };
	SCOPED(recording_deinit) struct recording recording = { 0 };
	AUTO_CLOSE int fd = input_seekable_fd(import->input, err);

	file_allow_many();
	int rc = fd < 0 ? fd : replay_perf_data(fd, &how, &recording, err);

	if (rc < 0)
		return rc;
	symbols_say_server_problem(symbols);
	note_shortfalls(import, &recording);
	symbols_print_notes(&recording.notes, recording.profile);
	profile_free(import->profile);
	import->profile = TAKE(recording.profile);
	return 0;
}

static struct loaded_file describe_file(const struct source *source, const struct format *format,
					const struct profile *profile)
{
	struct loaded_file file = { .name = xstrdup(input_name(source->path)),
				    .operand = source->operand,
				    .format = format,
				    .has_times = profile_timeline(profile).has_times };

	for (size_t i = 0; i < profile->sample_types.count; i++)
		if (measure_is_used(profile, i))
			vec_push(&file.types, xstrdup(measure_at(profile, i).type));
	if (file.types.count && measure_default(profile, MEASURE_COUNT).divisor > 1)
		vec_push(&file.types, xstrdup("samples"));
	return file;
}

/* A format of NULL is replaced by the file's own. */
static int read_file(const char *path, struct load_options *options, struct import *import,
		     const struct format **format, struct error *err)
{
	int rc = input_open(path, &import->input, err);

	if (!rc && !*format)
		rc = format_detect(import->input, format, err);
	if (!rc)
		rc = (*format)->read ? format_read(*format, import, err)
				     : read_perf_data(import, options, err);
	if (rc < 0)
		return error_set(err, rc, "cannot read %s: %s", input_name(path), err->text);
	vec_for_each(note, &import->notes)
		say("%s: %s.", input_name(path), *note);
	return 0;
}

struct loader {
	struct load_options *options;
	struct loaded *loaded;
	struct subject *subject; /* NULL unless the files are to be its windows */
	struct sources sources;
	struct merger merger;
	VEC(struct clock_range) spans; /* of each file */
	bool has_left_out;
};

static void loader_deinit(struct loader *loader)
{
	sources_deinit(&loader->sources);
	merger_deinit(&loader->merger);
	vec_free(&loader->spans);
}

static int merge_file(struct loader *loader, const char *path, const struct profile *profile,
		      struct error *err)
{
	if (merger_add(&loader->merger, profile, err) < 0)
		return error_set(err, -EINVAL, "cannot merge %s: %s", input_name(path), err->text);
	return 0;
}

static int merge_window(struct loader *loader, const char *path, struct profile *profile,
			struct error *err)
{
	struct window window;
	int rc = subject_make_window(profile, path_base(path), &window, err);

	rc = rc ?: merger_add(&loader->merger, profile, err);
	if (rc < 0)
		return error_set(err, rc, "cannot put %s on the timeline: %s", path, err->text);
	subject_add_window(loader->subject, profile, path_base(path), window);
	return 0;
}

/* A file that is not of the time asked for adds nothing, and is no failure. */
static int add_source(struct loader *loader, const struct source *source, struct error *err)
{
	struct load_options *options = loader->options;
	struct loaded *loaded = loader->loaded;
	SCOPED(import_deinit)
	struct import import = { .profile = profile_new(), .ordinal = loaded->files.count + 1 };
	const struct format *format = options->format;
	int rc = read_file(source->path, options, &import, &format, err);

	if (rc < 0)
		return rc;
	if (options->when.is_given && !profile_timeline(import.profile).start_ns)
		return error_set(err, -EINVAL,
				 "%s tells no clock time. --start and --end count from its start",
				 input_name(source->path));
	if (options->when.is_given && !clock_range_select(options->when.range, &import.profile))
		return 0;
	struct profile *profile = import.profile;
	bool drops_idle = !options->keeps_idle && format->idle != IDLE_NONE;
	int64_t idle_samples = drops_idle ? prune_idle(profile, format->idle == IDLE_V8_TOO) : 0;

	if (loader->subject)
		rc = merge_window(loader, source->path, profile, err);
	else if (loader->sources.list.count > 1)
		rc = merge_file(loader, source->path, profile, err);
	else
		loaded->profile = TAKE(import.profile);
	if (rc < 0)
		return rc;
	loaded->idle_samples += idle_samples;
	vec_push(&loaded->files, describe_file(source, format, profile));
	vec_push(&loader->spans,
		 (struct clock_range){ profile->time_ns,
				       value_sum(profile->time_ns, profile->duration_ns) });
	return 0;
}

static void note_left_out(struct loader *loader, const struct error *cause)
{
	AUTO_FREE char *note = xasprintf("A window was left out: %s", cause->text);

	say("%s", note);
	loader->has_left_out = true;
	if (loader->subject)
		vec_push(&loader->subject->notes, TAKE(note));
}

static int add_sources(struct loader *loader, struct error *err)
{
	vec_for_each(source, &loader->sources.list) {
		int rc = add_source(loader, source, err);

		if (rc < 0 && !source->is_from_folder)
			return rc;
		/* One that the agent has deleted meanwhile is no news. */
		if (rc < 0 && rc != -ENOENT)
			note_left_out(loader, err);
	}
	return 0;
}

static int load(struct loader *loader, char *const *paths, size_t count, struct error *err)
{
	struct load_options *options = loader->options;
	struct sources *sources = &loader->sources;
	struct loaded *loaded = loader->loaded;

	if (!options->symbols.sources.debuginfod && symbols_open(&options->symbols, false, err) < 0)
		return -EINVAL;
	int rc = sources_list(paths, count, &options->when, sources, err);

	rc = rc ?: add_sources(loader, err);
	rc = rc ?: merger_check_majority(&loader->merger, err);
	if (rc < 0)
		return rc;
	if (!loaded->files.count && loader->has_left_out && options->when.is_given)
		return error_set(err, -EIO, "no window of that time could be read");
	if (!loaded->files.count)
		return sources_explain_none(sources, &options->when, err);
	if (sources->has_folder && !loader->subject)
		sources_say_coverage(loader->spans.items, loader->spans.count);
	if (loader->subject)
		subject_settle_windows(loader->subject);
	bool is_merged = !loaded->profile;

	if (is_merged)
		loaded->profile = merger_finish(&loader->merger);
	loaded->has_told_losses = !is_merged && !loaded->files.items[0].format->read;
	loaded->has_orphans =
		options->max_depth && prune_depth(loaded->profile, options->max_depth);
	loaded->has_orphans |= loaded->idle_samples != 0;
	if (is_merged || loaded->has_orphans)
		comments_recompute(loaded->profile);
	return 0;
}

int load_profiles(char *const *paths, size_t count, struct load_options *options,
		  struct loaded *loaded, struct error *err)
{
	SCOPED(loader_deinit) struct loader loader = { options, .loaded = loaded };

	return load(&loader, paths, count, err);
}

int load_windows(char *const *paths, size_t count, struct load_options *options,
		 struct subject *subject, struct loaded *loaded, struct error *err)
{
	SCOPED(loader_deinit) struct loader loader = { options, loaded, .subject = subject };

	return load(&loader, paths, count, err);
}
