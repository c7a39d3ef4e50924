/* `ctprof symbolize`: names the frames of a stored profile. */
#include "symbol/symbolize.h"
#include "cli/command.h"
#include "load/profile_file.h"
#include "symbol/symbol_options.h"

static const char help[] =
	"Gives names and lines to a profile that was recorded with --no-symbolize, or whose objects\n"
	"lacked symbols then. It looks in the binary cache and on this machine, and uses only files\n"
	"that match. Frames that it cannot improve stay as they are.\n"
	"\n"
	"Usage: ctprof symbolize FILE -o OUT [OPTION...]\n"
	"\n"
	"Options:\n"
	"  -o, --output OUT       where to write; it may be FILE, and - is stdout\n"
	"      --binary-cache DIR from `ctprof archive`, `record --binary-cache` or simpleperf\n" SYMBOL_OPTIONS_HELP
	"  -h, --help\n"
	"\n"
	"Examples:\n"
	"  ctprof symbolize raw.pb.gz -o named.pb.gz --binary-cache cache\n"
	"  ctprof symbolize ctprof.pb.gz -o ctprof.pb.gz --debuginfod\n";

static int symbolize_file(const char *path, const char *output_path, struct symbol_options *symbols)
{
	SCOPED(binaries_deinit) struct binaries binaries = { 0 };
	SCOPED(object_notes_deinit) object_notes notes = { 0 };
	AUTO(profile_free) struct profile *profile = NULL;
	AUTO(output_free) struct output *output = NULL;
	struct error err;

	/* It is not spared: the output holds all of it, and may take its place. */
	output_inherit(path);
	if (symbols_open(symbols, false, &err) < 0 || profile_file_read(path, &profile, &err) < 0)
		return fail(&err);
	profile_file_spare_objects(profile);
	if (profile_file_open(output_path, &output, &err) < 0)
		return fail(&err);
	binaries_find(&binaries, profile, &symbols->sources);
	symbols_complete(symbols, &binaries, profile);
	symbolize_objects(profile, &binaries, &notes);
	symbolize_kernel(profile, &binaries, symbols->sources.cache, &notes);
	if (profile_file_write(profile, output, output_path, &err) < 0)
		return fail(&err);
	if (!output_is_stdout(output_path))
		say("Wrote %s.", output_path);
	symbols_print_notes(&notes, profile);
	return EXIT_OK;
}

static int run_symbolize(int argc, char **argv)
{
	static const struct option options[] = { SYMBOL_OPTIONS,
						 { "output", required_argument, NULL, 'o' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	SCOPED(symbols_deinit) struct symbol_options symbols = { 0 };
	const char *output = "";
	struct error err;
	int option;

	while ((option = next_option(argc, argv, ":o:h", options, &err)) >= 0) {
		if (option == 'h')
			return print_help(&symbolize_command);
		if (option == 'o')
			output = optarg;
		else if (option == '?' || symbols_take_option(&symbols, option, &err) < 0)
			return fail_usage(&symbolize_command, &err);
	}
	if (optind + 1 == argc && *output)
		return symbolize_file(argv[optind], output, &symbols);
	error_format(&err,
		     optind + 1 == argc ? "say where to write, with -o OUT" : "name one profile");
	return fail_usage(&symbolize_command, &err);
}

const struct command symbolize_command = {
	.name = "symbolize",
	.summary = "give names and lines to a stored profile",
	.help = help,
	.run = run_symbolize,
};
