#include "cli/load.h"

#include <errno.h>
#include <inttypes.h>

#include "analysis/clock_range.h"
#include "analysis/comments.h"
#include "analysis/prune.h"
#include "base/file.h"
#include "base/parse.h"
#include "cli/command.h"
#include "profile/merge.h"
#include "record/replay.h"

void load_options_deinit(struct load_options *options)
{
	filter_deinit(&options->filter);
	symbols_deinit(&options->symbols);
}

static int take_format(struct load_options *options, struct error *err)
{
	options->format = format_find(optarg);
	if (options->format)
		return 0;
	error_format(err, "--from knows no format \"%s\". There are", optarg);
	for (const struct format *format = formats; format->name; format++)
		error_format(err, "%s%s %s", err->text, format == formats ? "" : ",", format->name);
	return -EINVAL;
}

int load_take_option(struct load_options *options, int option, struct error *err)
{
	static const struct option known[] = { LOAD_OPTIONS };
	uint64_t depth;

	switch (option) {
	case OPTION_FROM:
		return take_format(options, err);
	case OPTION_BINARY_CACHE:
	case OPTION_DEBUGINFOD:
		return symbols_take_option(&options->symbols, option, err);
	case OPTION_INTERPRETER_FRAMES:
		options->shows_interpreter_frames = true;
		return 0;
	case OPTION_IDLE:
		options->keeps_idle = true;
		return 0;
	case OPTION_SINCE:
		return when_set_since(&options->when, "--since", optarg, err);
	case OPTION_UNTIL:
		return when_set_until(&options->when, "--until", optarg, err);
	case OPTION_KEEP_DEPTH:
		if (!parse_number(optarg, 1, UINT32_MAX, &depth))
			return error_set(err, -EINVAL,
					 "--max-depth takes a whole number from 1 up, not \"%s\"",
					 optarg);
		options->max_depth = depth;
		return 0;
	default:
		for (size_t i = 0; i < ARRAY_SIZE(known); i++)
			if (known[i].val == option &&
			    filter_set(&options->filter, known[i].name, optarg, err) < 0)
				return error_set(err, -EINVAL, "--%s", err->text);
		return 0;
	}
}

int load_check_paths(char *const *paths, size_t count, struct error *err)
{
	size_t from_stdin = 0;

	for (size_t i = 0; i < count; i++)
		from_stdin += !strcmp(paths[i], "-");
	if (!count)
		return error_set(err, -EINVAL, "name a profile to read, or - for stdin");
	return from_stdin > 1 ? error_set(err, -EINVAL, "stdin can be read only once") : 0;
}

void loaded_deinit(struct loaded *loaded)
{
	profile_free(loaded->profile);
	vec_free(&loaded->formats);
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

static struct loaded_file describe_file(const char *path, const struct profile *profile)
{
	struct loaded_file file = { .name = xstrdup(input_name(path)),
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

struct gathering {
	struct sources sources;
	struct merger merger;
	VEC(struct clock_range) spans; /* of each file */
};

static void gathering_deinit(struct gathering *gathering)
{
	sources_deinit(&gathering->sources);
	merger_deinit(&gathering->merger);
	vec_free(&gathering->spans);
}

static int add_source(const struct source *source, struct load_options *options,
		      struct gathering *gathering, struct loaded *loaded, struct error *err)
{
	SCOPED(import_deinit)
	struct import import = { .profile = profile_new(), .ordinal = loaded->files.count + 1 };
	const struct format *format = options->format;
	int rc = read_file(source->path, options, &import, &format, err);

	if (rc < 0 && source->is_from_folder) {
		/* One that the agent has deleted meanwhile is no news. */
		if (rc != -ENOENT)
			say("A window was left out: %s", err->text);
		return 0;
	}
	if (rc < 0)
		return rc;
	if (options->when.is_given && !profile_timeline(import.profile).start_ns)
		return error_set(err, -EINVAL,
				 "%s tells no clock time. --start and --end count from its start",
				 input_name(source->path));
	if (options->when.is_given && !clock_range_select(options->when.range, &import.profile))
		return 0;
	vec_push(&loaded->formats, format);
	if (!options->keeps_idle && format->idle != IDLE_NONE)
		loaded->idle_samples += prune_idle(import.profile, format->idle == IDLE_V8_TOO);
	vec_push(&loaded->files, describe_file(source->path, import.profile));
	vec_push(&gathering->spans, (struct clock_range){ import.profile->time_ns,
							  value_sum(import.profile->time_ns,
								    import.profile->duration_ns) });
	if (gathering->sources.list.count == 1)
		loaded->profile = TAKE(import.profile);
	else if (merger_add(&gathering->merger, import.profile, err) < 0)
		return error_set(err, -EINVAL, "cannot merge %s: %s", input_name(source->path),
				 err->text);
	return 0;
}

int load_profiles(char *const *paths, size_t count, struct load_options *options,
		  struct loaded *loaded, struct error *err)
{
	SCOPED(gathering_deinit) struct gathering gathering = { 0 };
	struct sources *sources = &gathering.sources;

	if (!options->symbols.sources.debuginfod && symbols_open(&options->symbols, false, err) < 0)
		return -EINVAL;
	int rc = sources_list(paths, count, &options->when, sources, err);

	for (size_t i = 0; rc == 0 && i < sources->list.count; i++)
		rc = add_source(&sources->list.items[i], options, &gathering, loaded, err);
	if (rc < 0)
		return rc;
	if (!loaded->files.count)
		return sources_explain_none(sources, &options->when, err);
	if (sources->has_folder)
		sources_say_coverage(gathering.spans.items, gathering.spans.count);
	loaded->profile = loaded->profile ?: merger_finish(&gathering.merger);
	loaded->has_told_losses = sources->list.count == 1 && !loaded->formats.items[0]->read;
	loaded->has_orphans =
		options->max_depth && prune_depth(loaded->profile, options->max_depth);
	loaded->has_orphans |= loaded->idle_samples != 0;
	if (sources->list.count > 1 || loaded->has_orphans)
		comments_recompute(loaded->profile);
	return 0;
}

void load_explain_emptiness(const struct loaded *loaded, const struct filter *filter)
{
	const struct profile *profile = loaded->profile;
	struct timeline timeline = profile_timeline(profile);

	if (!profile->samples.count && profile->slices.list.count)
		say("The trace has slices, but no samples. See `ctprof report --view events`.");
	else if (profile->samples.count && (filter->range.has_start || filter->range.has_end))
		say("No sample passes the filters. The profile runs from 0 to %.3f s.",
		    (double)timeline_offset(&timeline, timeline.end_ns) / 1e9);
	else if (profile->samples.count && !filter_is_empty(filter))
		say("No sample passes the filters. See `ctprof report --view threads`.");
	else
		say("There are no samples%s.", profile->samples.count ? " of this type" : "");
	load_mention_idle(loaded);
}

const char *load_idle_meaning(const struct loaded *loaded)
{
	bool has_perf = false, has_v8 = false;

	vec_for_each(format, &loaded->formats) {
		has_perf |= (*format)->idle == IDLE_PID_0;
		has_v8 |= (*format)->idle == IDLE_V8_TOO;
	}
	if (!has_perf)
		return "V8's (idle) and (program), or pid 0";
	return has_v8 ? "V8's (idle) and (program), or pid 0: idle, or outside perf's pid namespace"
		      : "pid 0: idle, or outside perf's pid namespace";
}

void load_mention_idle(const struct loaded *loaded)
{
	if (loaded->idle_samples)
		say("Left out %" PRId64 " sample%s (%s); --idle keeps such samples.",
		    loaded->idle_samples, text_plural(loaded->idle_samples),
		    load_idle_meaning(loaded));
}

int load_name_untimed_file(const struct loaded *loaded, int rc, struct error *err)
{
	vec_for_each(file, &loaded->files)
		if (rc == -ENODATA && !file->has_times)
			return error_set(err, -EINVAL, "%s: %s", file->name, err->text);
	return rc;
}

void load_mention_unused_files(const struct loaded *loaded, const struct measure *used)
{
	if (loaded->files.count < 2 || !loaded->profile->sample_types.count)
		return;
	const char *wanted = measure_at(loaded->profile, used->index).type;

	vec_for_each(file, &loaded->files) {
		struct error list = { "" };
		bool has_it = false;

		vec_for_each(type, &file->types) {
			has_it |= !strcmp(*type, wanted);
			error_format(&list, "%s%s%s", list.text, *list.text ? ", " : "", *type);
		}
		if (!has_it && file->types.count)
			say("%s adds nothing to %s. Its sample types are %s.", file->name, wanted,
			    list.text);
	}
}

void load_mention_other_events(const struct profile *profile, const struct measure *used)
{
	struct error list = { "" };
	size_t count = 0;

	for (size_t i = 0; i < profile->sample_types.count; i++) {
		struct measure other = measure_at(profile, i);

		if (!measure_is_count(other.type) || !measure_is_used(profile, i))
			continue;
		int weight = measure_weight_index(profile, &other);

		/* Who looks at one event's weight wants that of the others. */
		if (!measure_is_count(used->type) && weight >= 0)
			other = measure_at(profile, weight);
		error_format(&list, "%s%s%s", list.text, count++ ? ", " : "", other.type);
	}
	if (count > 1)
		say("This is %s only. The profile has %s; --sample-type chooses.", used->type,
		    list.text);
}
