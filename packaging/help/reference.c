#include "manual.h"

static void write_cell(FILE *to, const char *text)
{
	for (; *text; text++)
		fprintf(to, "%s%c", *text == '|' ? "\\" : "", *text);
}

static void write_row(FILE *to, const struct option_row *row)
{
	AUTO_FREE char *synopsis = row_synopsis(row), *description = row_description(row);
	AUTO_VEC choice_list choices = row_choices(row);

	fputs("| `", to);
	write_cell(to, synopsis);
	fputs("` | ", to);
	write_cell(to, description);
	fputs(" |\n", to);
	vec_for_each(choice, &choices)
		if (choice->help)
			fprintf(to, "| `--%s %s` | %s |\n", row->name, choice->name, choice->help);
}

static void write_command(FILE *to, const struct command *command)
{
	fprintf(to, "\n## ctprof %s\n\n%s\n", command->name, command->description);
	print_indented(to, "    ", "    ", command->usage);
	if (command->notes)
		fprintf(to, "\n%s", command->notes);
	for_each_row(row, command) {
		if (row->name)
			write_row(to, row);
		else
			fprintf(to, "\n%s:\n\n| Option | Effect |\n|---|---|\n", row->help);
	}
	print_indented(to, "\nExamples:\n\n    ", "    ", command->examples);
}

void write_reference(FILE *to)
{
	fputs("# Command reference\n\n"
	      "Every command and option of ctprof " CTPROF_VERSION
	      ". Defaults are in parentheses.\n\n"
	      "| Command | Purpose |\n|---|---|\n",
	      to);
	for (const struct command *const *command = commands; *command; command++)
		fprintf(to, "| [`%s`](#ctprof-%s) | %s |\n", (*command)->name, (*command)->name,
			(*command)->summary);
	for (const struct command *const *command = commands; *command; command++)
		write_command(to, *command);
}
