/* What all commands share. Results go to stdout; progress, summaries and errors to stderr. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "os/log.h"

enum exit_status {
	EXIT_OK = 0,
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
	EXIT_REGRESSION = 3, /* of report --fail-above */
};

/* The rows of the option table name their commands by these. */
enum command_bit {
	RECORD = 1 << 0,
	VIEW = 1 << 1,
	REPORT = 1 << 2,
	CONVERT = 1 << 3,
	AGENT = 1 << 4,
	DEVICES = 1 << 5,
	ARCHIVE = 1 << 6,
	SYMBOLIZE = 1 << 7,
	CAPTURE = 1 << 8,
	MONITOR = 1 << 9,
	DOCTOR = 1 << 10,
	RUN = 1 << 11,
	DUMP = 1 << 12,
};

enum operands {
	OPERANDS_NONE,
	OPERANDS_FILES,
	OPERANDS_PROGRAM, /* with its arguments, so the first operand ends the options */
};

struct options;

struct command {
	const char *name, *summary;
	enum command_bit bit;
	const char *description, *usage, *notes, *examples; /* whole lines; `notes` may be NULL */
	enum operands operands;
	bool has_config_file; /* whose keys are its long options */
	bool checks_flags_after_help;

	/* Checks the options together, and adds what follows from them. Wrong usage is -EINVAL. */
	int (*check)(struct options *options, struct error *err);
	/* Returns the exit status, or a negative errno for a failure that is still to be printed.
	 */
	int (*run)(struct options *options, struct error *err);
};

extern const struct command record_command, run_command, archive_command, symbolize_command;
extern const struct command dump_command, devices_command, doctor_command, agent_command;
extern const struct command capture_command, monitor_command;
extern const struct command convert_command, report_command, view_command;

/* A NULL follows the last. */
extern const struct command *const commands[];

/* argv[0] is the command's name. Returns the exit status. */
int command_main(const struct command *command, int argc, char **argv);

/* These print the error, and return the exit status. */
int fail(const struct error *err);
int fail_usage(const struct command *command, const struct error *err);

/* Fails unless all that was printed has been written. */
int flush_stdout(struct error *err);
