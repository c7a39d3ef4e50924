/* `ctprof archive`: copies what names a profile's frames into a binary cache. */
#include "cli/command.h"
#include "load/profile_file.h"
#include "symbol/symbol_options.h"

static const char help[] =
	"Copies the objects, debug files and kernel symbols of profiles into a folder, by build id.\n"
	"`ctprof symbolize` and pprof (PPROF_BINARY_PATH) can then name them on any machine.\n"
	"\n"
	"Usage: ctprof archive FILE... --binary-cache DIR [OPTION...]\n"
	"\n"
	"Options:\n"
	"      --binary-cache DIR the folder to make, or to add to\n" SYMBOL_OPTIONS_HELP
	"  -h, --help\n"
	"\n"
	"Examples:\n"
	"  sudo ctprof archive ctprof.pb.gz --binary-cache cache\n"
	"  ctprof archive *.pb.gz --binary-cache cache --debuginfod\n";

static int archive_file(const char *path, struct symbol_options *symbols)
{
	SCOPED(binaries_deinit) struct binaries binaries = { 0 };
	AUTO(profile_free) struct profile *profile = NULL;
	struct error err;

	if (profile_file_read(path, &profile, &err) < 0)
		return fail(&err);
	binaries_find(&binaries, profile, &symbols->sources);
	symbols_complete(symbols, &binaries, profile);
	return symbols_archive(symbols, &binaries, profile) ? EXIT_OK : EXIT_FAILED;
}

static int archive(int argc, char **argv)
{
	static const struct option options[] = { SYMBOL_OPTIONS,
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	SCOPED(symbols_deinit) struct symbol_options symbols = { 0 };
	int option, status = EXIT_OK;
	struct error err;

	while ((option = next_option(argc, argv, ":h", options, &err)) >= 0) {
		if (option == 'h')
			return print_help(&archive_command);
		if (option == '?' || symbols_take_option(&symbols, option, &err) < 0)
			return fail_usage(&archive_command, &err);
	}
	if (optind == argc || !symbols.sources.cache) {
		error_format(&err, optind == argc ? "name a profile"
						  : "say where to, with --binary-cache DIR");
		return fail_usage(&archive_command, &err);
	}
	profile_files_protect(argv + optind, argc - optind);
	if (symbols_open(&symbols, true, &err) < 0)
		return fail(&err);
	for (int i = optind; i < argc; i++)
		status = archive_file(argv[i], &symbols) ?: status;
	return status;
}

const struct command archive_command = {
	.name = "archive",
	.summary = "keep the binaries of profiles, to name them later or elsewhere",
	.help = help,
	.run = archive,
};
