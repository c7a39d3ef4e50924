#include "cli/command.h"

#include <errno.h>

#include "cli/option/help.h"
#include "cli/option/options.h"

const struct command *const commands[] = {
	&record_command,    &view_command,
	&report_command,    &convert_command,
	&dump_command,	    &agent_command,
	&devices_command,   &archive_command,
	&symbolize_command, &capture_command,
	&monitor_command,   &doctor_command,
	&run_command,	    NULL,
};

int command_main(const struct command *command, int argc, char **argv)
{
	SCOPED(options_deinit) struct options options;
	struct error err;
	int rc = options_parse(command, argc, argv, &options, &err);

	if (rc < 0)
		return rc == -EINVAL ? fail_usage(command, &err) : fail(&err);
	if (options.wants_help) {
		print_help(command);
		return EXIT_OK;
	}
	rc = command->run(&options, &err);
	return rc < 0 ? fail(&err) : rc;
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

int flush_stdout(struct error *err)
{
	if (fflush(stdout) != 0 || ferror(stdout))
		return error_from_errno(err, "cannot write to stdout");
	return 0;
}
