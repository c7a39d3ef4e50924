#include "cli/option/help.h"

#define TEXT_COLUMN 25
#define TEXT_WIDTH 70

char *row_synopsis(const struct option_row *row)
{
	char letter[] = { '-', row->letter, ',', ' ', '\0' };

	return xasprintf("%s--%s%s%s", row->letter ? letter : "", row->name,
			 row->value && !row_has_optional_value(row) ? " " : "", row->value ?: "");
}

char *row_description(const struct option_row *row)
{
	AUTO_FREE char *choices = row_join_choices(row, ", ", " or ");

	if (row->describe)
		return row->describe(choices);
	AUTO_FREE char *help = text_starts_with(row->help, "%s")
				       ? xasprintf("%s%s", choices, row->help + strlen("%s"))
				       : xstrdup(row->help);

	return row->default_value ? xasprintf("%s (%s)", help, row->default_value) : TAKE(help);
}

void print_wrapped(FILE *to, const char *text, size_t width, const char *indent)
{
	while (strlen(text) > width) {
		const char *end = memrchr(text, ' ', width + 1) ?: strchr(text, ' ');

		if (!end)
			break;
		fprintf(to, "%.*s\n%s", (int)(end - text), text, indent);
		text = end + 1;
	}
	fprintf(to, "%s\n", text);
}

void print_indented(FILE *to, const char *first_indent, const char *indent, const char *lines)
{
	for (const char *at = lines, *end; (end = strchr(at, '\n')); at = end + 1)
		fprintf(to, "%s%.*s\n", at == lines ? first_indent : indent, (int)(end - at), at);
}

static void print_entry(int indent, const char *term, const char *text)
{
	AUTO_FREE char *margin = xasprintf("%*s", TEXT_COLUMN, "");
	int used = printf("%*s%s", indent, "", term);

	if (used < TEXT_COLUMN)
		fputs(margin + used, stdout);
	else
		printf("\n%s", margin);
	print_wrapped(stdout, text, TEXT_WIDTH, margin);
}

static void print_row(const struct option_row *row)
{
	AUTO_FREE char *synopsis = row_synopsis(row), *description = row_description(row);
	AUTO_VEC choice_list choices = row_choices(row);

	print_entry(row->letter || !row->read ? 2 : 6, synopsis, description);
	vec_for_each(choice, &choices)
		if (choice->help)
			print_entry(8, choice->name, choice->help);
}

void print_help(const struct command *command)
{
	printf("%s\n", command->description);
	print_indented(stdout, "Usage: ", "       ", command->usage);
	if (command->notes)
		printf("\n%s", command->notes);
	for_each_row(row, command) {
		if (row->name)
			print_row(row);
		else
			printf("\n%s:\n", row->help);
	}
	print_indented(stdout, "\nExamples:\n  ", "  ", command->examples);
}

void print_overview(FILE *to)
{
	fputs(OVERVIEW "\nUsage: " OVERVIEW_USAGE "\nCommands:\n", to);
	for (const struct command *const *command = commands; *command; command++)
		fprintf(to, "  %-10s %s\n", (*command)->name, (*command)->summary);
	print_indented(to, "\nExamples:\n  ", "  ", OVERVIEW_EXAMPLES);
}
