#include "cli/command.h"

#include <errno.h>
#include <stdio.h>

#include "base/parse.h"
#include "base/text.h"
#include "symbol/symbol_options.h"

int print_help(const struct command *command)
{
	fputs(command->help, stdout);
	return EXIT_OK;
}

int fail(const struct error *err)
{
	say("ctprof: %s", err->text);
	return EXIT_FAILED;
}

int fail_usage(const struct command *command, const struct error *err)
{
	say("ctprof %s: %s", command->name, err->text);
	say("See `ctprof %s --help`.", command->name);
	return EXIT_USAGE;
}

int next_option(int argc, char **argv, const char *letters, const struct option *options,
		struct error *err)
{
	int first_unread = optind;

	opterr = 0;
	int letter = getopt_long(argc, argv, letters, options, NULL);
	const char *word = argv[optind - 1];

	if (letter == ':')
		return error_set(err, '?', "%s needs a value", word);
	if (letter != '?')
		return letter;
	/* In the middle of a word such as -xh, `word` is still the one before it. */
	if (optopt && optind > first_unread && text_starts_with(word, "--"))
		return error_set(err, '?', "%.*s takes no value", (int)strcspn(word, "="), word);
	if (optopt)
		return error_set(err, '?', "there is no option -%c", optopt);
	return error_set(err, '?', "there is no option %s", word);
}

int refuse_value(const char *option, const char *wanted, struct error *err)
{
	return error_set(err, -EINVAL, "%s takes %s, not \"%s\"", option, wanted, optarg);
}

int take_count(const char *option, uint32_t max, uint32_t *count, struct error *err)
{
	AUTO_FREE char *wanted = xasprintf("a whole number from 1 to %u", max);
	uint64_t number;

	if (!parse_number(optarg, 1, max, &number))
		return refuse_value(option, wanted, err);
	*count = number;
	return 0;
}

int refuse_operands(int argc, char **argv, struct error *err)
{
	if (optind == argc)
		return 0;
	return error_set(err, -EINVAL, "it takes only options, not \"%s\"", argv[optind]);
}

int flush_stdout(struct error *err)
{
	if (fflush(stdout) != 0 || ferror(stdout))
		return error_from_errno(err, "cannot write to stdout");
	return 0;
}

int symbols_take_option(struct symbol_options *options, int option, struct error *err)
{
	if (option == OPTION_DEBUGINFOD) {
		options->wants_debuginfod = true;
		options->urls = optarg;
		return 0;
	}
	options->sources.cache = optarg;
	return *optarg ? 0 : refuse_value("--binary-cache", "a folder", err);
}
