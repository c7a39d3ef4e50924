/* Finds the command that the first word names, and runs it. */
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/option/help.h"
#include "symbol/worker/worker.h"

static const struct command *find_command(const char *name)
{
	for (const struct command *const *command = commands; *command; command++)
		if (!strcmp(name, (*command)->name))
			return *command;
	return NULL;
}

/* If stderr is closed, a file that we open could take its number, and get our messages. */
static void fill_standard_fds(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
			return;
}

int main(int argc, char **argv)
{
	symbol_worker_run_if_asked(argc, argv);
	fill_standard_fds();
	if (argc < 2) {
		print_overview(stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V")) {
		puts("ctprof " CTPROF_VERSION);
		return EXIT_OK;
	}
	bool wants_help =
		!strcmp(argv[1], "help") || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h");

	if (wants_help && argc == 2) {
		print_overview(stdout);
		return EXIT_OK;
	}
	const char *name = argv[1 + wants_help];
	const struct command *command = find_command(name);

	if (!command) {
		say("ctprof: there is no command %s. See `ctprof --help`.", name);
		return EXIT_USAGE;
	}
	if (!wants_help)
		return command_main(command, argc - 1, argv + 1);
	print_help(command);
	return EXIT_OK;
}
