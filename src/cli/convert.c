/* `ctprof convert`: reads profiles of any format, merges and filters them, and writes one. */
#include <errno.h>
#include <inttypes.h>

#include "cli/command.h"
#include "cli/load_notes.h"
#include "cli/load_options.h"
#include "cli/per_device.h"
#include "format/folded.h"
#include "load/profile_file.h"
#include "term/amount.h"

static const char help[] =
	"Reads profiles of any format, merges and filters them, and writes one file.\n"
	"\n"
	"Usage: ctprof convert FILE... -o OUT [OPTION...] [FILTER...]\n"
	"\n"
	"Options:\n"
	"  -o, --output OUT       where to write; - is stdout, and as FILE it is stdin\n"
	"      --to FORMAT        pprof, textproto, folded, nflxprofile or trace (by OUT's extension:\n"
	"                         .textpb, .folded, .nflxprofile, .trace.json, each also with .gz;\n"
	"                         else pprof)\n" LOAD_OPTIONS_HELP
	"      --sample-type TYPE what folded stacks, nflxprofile and traces hold, such as\n"
	"                         off_cpu or page-faults_samples (samples, or their time\n"
	"                         if their rates differ)\n"
	"      --per-device DIR   write one pprof file for each device there, too\n"
	"  -h, --help\n"
	"\n" FILTERS_HELP "\n"
	"Examples:\n"
	"  perf script | ctprof convert - -o profile.pb.gz\n"
	"  ctprof convert *.cpuprofile -o node.pb.gz\n"
	"  ctprof convert ctprof.pb.gz --start 10 --end 10.5 -o stall.trace.json.gz\n"
	"  ctprof convert ctprof.pb.gz --to folded -o - | flamegraph.pl > flame.svg\n";

enum {
	OPTION_TO = OPTION_AFTER_LOAD,
	OPTION_SAMPLE_TYPE,
	OPTION_DEVICE_FOLDER,
};

struct convert_options {
	struct load_options load;
	struct write_request request;
	const char *output, *device_folder;
};

static void convert_options_deinit(struct convert_options *options)
{
	load_options_deinit(&options->load);
}

static int take_option(struct convert_options *options, int option, struct error *err)
{
	switch (option) {
	case '?':
		return -EINVAL;
	case 'o':
		options->output = optarg;
		return 0;
	case OPTION_TO:
		options->request.format = format_find(optarg);
		if (options->request.format && options->request.format->write)
			return 0;
		return error_set(
			err, -EINVAL,
			"--to takes pprof, textproto, folded, nflxprofile or trace, not \"%s\"",
			optarg);
	case OPTION_SAMPLE_TYPE:
		options->request.sample_type = optarg;
		return 0;
	case OPTION_DEVICE_FOLDER:
		options->device_folder = optarg;
		return 0;
	default:
		return load_take_option(&options->load, option, err);
	}
}

static int settle_output(struct convert_options *options, struct error *err)
{
	struct write_request *request = &options->request;

	if (!options->output && options->device_folder && !request->format && !request->sample_type)
		return 0;
	if (!options->output || !*options->output)
		return error_set(err, -EINVAL, "say where to write, with -o OUT");
	request->format = request->format ?: format_for_output(options->output);
	request->is_gzipped = text_ends_with(options->output, ".gz");
	if (request->sample_type && request->format->holds_all_types)
		return error_set(
			err, -EINVAL,
			"%s keeps all sample types. --sample-type is for folded, nflxprofile "
			"and trace",
			request->format->name);
	return 0;
}

static int open_output(const struct convert_options *options, struct output **output,
		       struct error *err)
{
	if (!options->output)
		return 0;
	return (options->request.format->is_binary ? profile_file_open
						   : output_open)(options->output, output, err);
}

/* What only a trace can hold: slices, and flows, instants and counters. */
static int64_t count_events(const struct profile *profile)
{
	return (int64_t)(profile->slices.list.count + profile->slices.others.count);
}

static const char *event_word(const struct profile *profile)
{
	return profile->slices.others.count ? "trace event" : "slice";
}

/* An empty pprof file is still one, but the other formats would come out unreadable. */
static int check_has_samples(const struct convert_options *options, const struct loaded *loaded,
			     struct error *err)
{
	const struct profile *profile = loaded->profile;

	if (profile->samples.count || !count_events(profile) ||
	    (options->output &&
	     (options->request.format->holds_slices || options->request.format->holds_all_types)))
		return 0;
	load_mention_idle(loaded);
	return error_set(err, -EINVAL,
			 "%s has %ss but no samples, and only a trace can hold those. Use --to "
			 "trace, or `ctprof report --view events`",
			 loaded->files.count == 1 ? loaded->files.items->name : "the input",
			 event_word(profile));
}

static void mention_first_column(const struct profile *profile, const struct measure *used)
{
	int before = profile_find_type(profile, FOLDED_BEFORE_TYPE);
	int64_t gone = 0;

	if (before < 0 || (size_t)before == used->index)
		return;
	vec_for_each(sample, &profile->samples)
		gone += profile_values(profile, sample)[before] &&
			!measure_of(used, profile, sample);
	say("The first counts are left out, with %" PRId64 " stack%s whose second count is 0. "
	    "--sample-type " FOLDED_BEFORE_TYPE " writes the first, and pprof keeps both.",
	    gone, text_plural(gone));
}

static void say_result(const struct convert_options *options, const struct loaded *loaded,
		       const struct profile *profile)
{
	const struct format *format = options->request.format;
	int64_t slices = format->holds_slices ? count_events(profile) : 0;
	struct measure measure, shown = measure_default(profile, MEASURE_WEIGHT);
	struct error unused;
	char more[48] = "";
	int64_t total = 0;

	if (!profile->samples.count && !slices) {
		if (format->holds_slices && count_events(loaded->profile))
			say("No slice or sample passes the filters. See `ctprof report --view events`.");
		else
			load_explain_emptiness(loaded, &options->load.filter);
		return;
	}
	if (!format->holds_slices && count_events(profile))
		say("Left out %" PRId64 " %s%s, which only a trace can hold.",
		    count_events(profile), event_word(profile), text_plural(count_events(profile)));
	measure_choose(profile, options->request.sample_type, MEASURE_COUNT, &measure, &unused);
	load_mention_unused_files(loaded, format->holds_all_types ? &shown : &measure);
	if (!format->holds_all_types && !options->request.sample_type) {
		load_mention_other_events(profile, &measure);
		mention_first_column(profile, &measure);
	}
	load_mention_idle(loaded);
	if (output_is_stdout(options->output))
		return;
	if (measure.per_sample)
		measure = measure_plain_count(profile);
	vec_for_each(sample, &profile->samples)
		total = value_sum(total, measure_of(&measure, profile, sample));
	if (slices)
		snprintf(more, sizeof(more), " and %" PRId64 " %s%s", slices, event_word(profile),
			 text_plural(slices));
	say("Wrote %s, as %s: %" PRId64 " %s%s.", options->output, format->name, total,
	    type_after_number(measure.type, total), more);
}

/* The folder is made, and the output put in place, only once nothing is left to refuse. */
static int write_outputs(const struct convert_options *options, const struct loaded *loaded,
			 const struct profile *profile, struct output *output, struct error *err)
{
	const char *folder = options->device_folder;
	int rc = folder ? format_check_frames(format_find("pprof"), profile, err) : 0;

	if (!rc && output) {
		rc = format_check_frames(options->request.format, profile, err);
		rc = rc ?: format_write(&options->request, profile, output_fd(output), err);
		if (load_name_untimed_file(loaded, rc, err) < 0)
			return error_set(err, rc, "cannot write %s: %s",
					 output_name(options->output), err->text);
	}
	if (!rc && folder)
		rc = per_device_prepare(folder, err);
	if (!rc && output)
		rc = output_commit(output, err);
	if (!rc && output)
		say_result(options, loaded, profile);
	else if (!rc && !profile->samples.count)
		load_explain_emptiness(loaded, &options->load.filter);
	return !rc && folder ? per_device_write(profile, folder, err) : rc;
}

static bool has_perf_data(const struct loaded *loaded)
{
	vec_for_each(file, &loaded->files)
		if (!file->format->read)
			return true;
	return false;
}

static int convert_files(char *const *paths, size_t count, struct convert_options *options)
{
	AUTO(output_free) struct output *output = NULL;
	AUTO(profile_free) struct profile *filtered = NULL;
	SCOPED(loaded_deinit) struct loaded loaded = { 0 };
	const struct filter *filter = &options->load.filter;
	struct error err;
	int rc = open_output(options, &output, &err);

	rc = rc ?: load_profiles(paths, count, &options->load, &loaded, &err);
	rc = rc ?: check_has_samples(options, &loaded, &err);
	if (!rc && has_perf_data(&loaded))
		profile_file_spare_objects(loaded.profile);
	if (!rc && (loaded.has_orphans || !filter_is_empty(filter)))
		rc = load_name_untimed_file(
			&loaded, filter_apply(loaded.profile, filter, &filtered, &err), &err);
	rc = rc ?: write_outputs(options, &loaded, filtered ?: loaded.profile, output, &err);
	return rc < 0 ? fail(&err) : EXIT_OK;
}

static int convert(int argc, char **argv)
{
	static const struct option long_options[] = {
		LOAD_OPTIONS,
		{ "output", required_argument, NULL, 'o' },
		{ "to", required_argument, NULL, OPTION_TO },
		{ "sample-type", required_argument, NULL, OPTION_SAMPLE_TYPE },
		{ "per-device", required_argument, NULL, OPTION_DEVICE_FOLDER },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	SCOPED(convert_options_deinit) struct convert_options options = { 0 };
	struct error err;
	int option;

	while ((option = next_option(argc, argv, ":o:h", long_options, &err)) >= 0) {
		if (option == 'h')
			return print_help(&convert_command);
		if (take_option(&options, option, &err) < 0)
			return fail_usage(&convert_command, &err);
	}
	if (load_check_paths(argv + optind, argc - optind, &err) < 0 ||
	    settle_output(&options, &err) < 0)
		return fail_usage(&convert_command, &err);
	profile_files_protect(argv + optind, argc - optind);
	if (options.output && output_check_spared(options.output, &err) < 0) {
		error_format(&err, "%s. Name another file with -o", err.text);
		return fail_usage(&convert_command, &err);
	}
	return convert_files(argv + optind, argc - optind, &options);
}

const struct command convert_command = {
	.name = "convert",
	.summary = "merge and filter profiles, and write them in another format",
	.help = help,
	.run = convert,
};
