/* Help texts. packaging/help makes the man pages and the reference from the same parts. */
#pragma once

#include "cli/option/table.h"

#define OVERVIEW "ctprof is a sampling profiler: whole kernel and user stacks, named, as pprof.\n"
#define OVERVIEW_USAGE "ctprof COMMAND [OPTION...]\n"
#define OVERVIEW_EXAMPLES                                                                          \
	"sudo ctprof record -p 1234 -d 10s --web   # profile a process, and open the result\n"     \
	"sudo ctprof record -- make -j8            # profile a command and its children\n"         \
	"ctprof record --help                      # all about one command\n"                      \
	"ctprof --version\n"

/* The caller frees these two: "-o, --output FILE", and what it does, with its default. */
char *row_synopsis(const struct option_row *row);
char *row_description(const struct option_row *row);

/* Prints the words in lines of up to `width` characters, with `indent` before all but the first. */
void print_wrapped(FILE *to, const char *text, size_t width, const char *indent);

/* Each line of the text ends with a line break. */
void print_indented(FILE *to, const char *first_indent, const char *indent, const char *lines);

void print_overview(FILE *to);
void print_help(const struct command *command);
