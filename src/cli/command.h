/* What all commands share. Results go to stdout; progress, summaries and errors to stderr. */
#pragma once

#include <getopt.h>
#include <stdint.h>

#include "base/error.h"
#include "os/log.h"

enum exit_status {
	EXIT_OK = 0,
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
};

struct command {
	const char *name, *summary, *help;
	int (*run)(int argc, char **argv); /* argv[0] is the command's name */
};

extern const struct command record_command, archive_command, symbolize_command;
extern const struct command devices_command, doctor_command, agent_command;
extern const struct command capture_command, monitor_command;
extern const struct command convert_command, report_command, view_command;

/* Returns the exit status. */
int print_help(const struct command *command);

/* These print the error, and return the exit status. */
int fail(const struct error *err);
int fail_usage(const struct command *command, const struct error *err);

/*
 * getopt_long(), with its complaints in `err`: returns '?' then. `letters` starts with ':', or with
 * "+:" to stop at the first operand.
 */
int next_option(int argc, char **argv, const char *letters, const struct option *options,
		struct error *err);

/* These two are for the option that next_option() has just returned, whose value is in optarg. */

/* Fails with "OPTION takes WANTED, not VALUE". */
int refuse_value(const char *option, const char *wanted, struct error *err);

/* A whole number from 1 to `max`. */
int take_count(const char *option, uint32_t max, uint32_t *count, struct error *err);

/* Fails if any word is left after the options. */
int refuse_operands(int argc, char **argv, struct error *err);

/* Fails unless all that was printed has been written. */
int flush_stdout(struct error *err);

#define SYMBOL_OPTIONS_HELP                                                                        \
	"      --debuginfod[=URL] download missing debug files, from URL or DEBUGINFOD_URLS\n"

/* The values of the long options; a command's own follow. */
enum {
	OPTION_BINARY_CACHE = 256,
	OPTION_DEBUGINFOD,
	OPTION_FIRST_FREE,
};

#define SYMBOL_OPTIONS                                                                             \
	{ "binary-cache", required_argument, NULL, OPTION_BINARY_CACHE },                          \
	{                                                                                          \
		"debuginfod", optional_argument, NULL, OPTION_DEBUGINFOD                           \
	}

struct symbol_options;

/* For either option; the value is in optarg. Fails for wrong usage. */
int symbols_take_option(struct symbol_options *options, int option, struct error *err);
