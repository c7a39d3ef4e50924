/* `ctprof archive`: copies what names a profile's frames into a binary cache. */
#include "cli/option/options.h"
#include "load/profile_file.h"
#include "symbol/symbol_options.h"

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

static int check_options(struct options *options, struct error *err)
{
	if (!options->operand_count)
		return error_set(err, -EINVAL, "name a profile");
	if (!options->symbols.sources.cache)
		return error_set(err, -EINVAL, "say where to, with --binary-cache DIR");
	return 0;
}

static int archive(struct options *options, struct error *err)
{
	profile_files_protect(options->operands, options->operand_count);
	int status = EXIT_OK, rc = symbols_open(&options->symbols, true, err);

	if (rc < 0)
		return rc;
	for (char **path = options->operands; *path; path++)
		status = archive_file(*path, &options->symbols) ?: status;
	return status;
}

const struct command archive_command = {
	.name = "archive",
	.bit = ARCHIVE,
	.summary = "keep the binaries of profiles, to name them later or elsewhere",
	.description =
		"Copies the objects, debug files and kernel symbols of profiles into a folder, by build id.\n"
		"`ctprof symbolize` and pprof (PPROF_BINARY_PATH) can then name them on any machine.\n",
	.usage = "ctprof archive FILE... --binary-cache DIR [OPTION...]\n",
	.examples = "sudo ctprof archive ctprof.pb.gz --binary-cache cache\n"
		    "ctprof archive *.pb.gz --binary-cache cache --debuginfod\n",
	.operands = OPERANDS_FILES,
	.check = check_options,
	.run = archive,
};
