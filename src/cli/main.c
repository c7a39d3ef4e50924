/* Finds the command that the first word names, and runs it. */
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "cli/command.h"
#include "symbol/worker/worker.h"

static const struct command *const commands[] = {
	&record_command,  &view_command,    &report_command,  &convert_command,
	&agent_command,	  &devices_command, &archive_command, &symbolize_command,
	&capture_command, &monitor_command, &doctor_command
};

static void print_overview(FILE *to)
{
	fputs("ctprof is a sampling profiler: whole kernel and user stacks, named, as pprof.\n\n"
	      "Usage: ctprof COMMAND [OPTION...]\n\nCommands:\n",
	      to);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(to, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
	fputs("\nExamples:\n"
	      "  sudo ctprof record -p 1234 -d 10s --web   profile a process, and open the result\n"
	      "  sudo ctprof record -- make -j8            profile a command and its children\n"
	      "  ctprof record --help                      all about one command\n"
	      "  ctprof --version\n",
	      to);
}

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(name, commands[i]->name))
			return commands[i];
	return NULL;
}

/* Otherwise a file that we open could become stderr, and get our messages. */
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
	return wants_help ? print_help(command) : command->run(argc - 1, argv + 1);
}
