#include <ctype.h>

#include "manual.h"

/* mandoc's style check wants short lines. */
#define LINE_WIDTH 72

#define OVERVIEW_SUMMARY "sample whole kernel and user stacks, and write them for pprof"

/* The text in roff, with `this` in bold. The caller frees it. */
static char *escaped(const char *text)
{
	static const char *const escapes[128] = {
		['\\'] = "\\e", ['-'] = "\\-", ['\''] = "\\(aq", ['"'] = "\\(dq", ['~'] = "\\(ti",
	};
	bool is_bold = false;
	char *result;
	size_t size;
	FILE *to = xopen_memstream(&result, &size);

	for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
		/* A word may come to begin a line, where a dot would be a request. */
		if (*at == '.' && ((const char *)at == text || isspace(at[-1])))
			fputs("\\&", to);
		is_bold ^= *at == '`';
		if (*at == '`')
			fputs(is_bold ? "\\fB" : "\\fR", to);
		else if (*at < ARRAY_SIZE(escapes) && escapes[*at])
			fputs(escapes[*at], to);
		else
			fputc(*at, to);
	}
	fclose(to);
	return result;
}

static void write_filled(FILE *to, const char *text)
{
	AUTO_FREE char *line = escaped(text);

	for (char *at = line; (at = strchr(at, '\n'));)
		*at = ' ';
	print_wrapped(to, text_trim(line), LINE_WIDTH, "");
}

static void write_lines(FILE *to, const char *section, const char *text)
{
	AUTO_FREE char *lines = escaped(text);

	fprintf(to, ".SH %s\n.nf\n%s.fi\n", section, lines);
}

static void write_term(FILE *to, const char *term, const char *text)
{
	AUTO_FREE char *tag = escaped(term);

	fprintf(to, ".TP\n\\fB%s\\fR\n", tag);
	write_filled(to, text);
}

/* A heading such as "Comparing, in ..." goes on to explain, and its first word is the title. */
static void write_heading(FILE *to, const char *heading)
{
	AUTO_FREE char *title = escaped(heading), *sentence = xasprintf("%s:", heading);
	size_t length = strcspn(title, ", ");

	if (title[length] != ',') {
		fprintf(to, ".SS %s\n", title);
		return;
	}
	fprintf(to, ".SS %.*s\n", (int)length, title);
	write_filled(to, sentence);
}

static void write_option(FILE *to, const struct option_row *row)
{
	AUTO_FREE char *name = escaped(row->name), *value = escaped(row->value ?: "");
	AUTO_FREE char *description = row_description(row);
	AUTO_VEC choice_list choices = row_choices(row);

	fputs(".TP\n", to);
	if (row->letter)
		fprintf(to, "\\fB\\-%c\\fR, ", row->letter);
	fprintf(to, "\\fB\\-\\-%s\\fR", name);
	if (row->value)
		fprintf(to, "%s\\fI%s\\fR", row_has_optional_value(row) ? "" : " ", value);
	fputc('\n', to);
	write_filled(to, description);
	vec_for_each(choice, &choices)
		if (choice->help)
			write_term(to, choice->name, choice->help);
}

static void write_options(FILE *to, const struct command *command)
{
	bool is_first = true;

	fputs(".SH OPTIONS\n", to);
	for_each_row(row, command) {
		if (row->name)
			write_option(to, row);
		else if (!is_first || strcmp(row->help, "Options") != 0)
			write_heading(to, row->help);
		is_first = false;
	}
}

void write_man_page(FILE *to, const struct command *command, const char *date,
		    const char *more_sections)
{
	AUTO_FREE char *page = command ? xasprintf("ctprof-%s", command->name) : xstrdup("ctprof");
	AUTO_FREE char *name =
		xasprintf("%s - %s", page, command ? command->summary : OVERVIEW_SUMMARY);

	for (char *at = page; *at; at++)
		*at = (char)toupper(*at);
	fprintf(to, ".TH %s 1 %s \"ctprof " CTPROF_VERSION "\" \"ctprof manual\"\n", page, date);
	fputs(".nh\n.ad l\n.SH NAME\n", to);
	write_filled(to, name);
	write_lines(to, "SYNOPSIS", command ? command->usage : OVERVIEW_USAGE);
	fputs(".SH DESCRIPTION\n", to);
	write_filled(to, command ? command->description : OVERVIEW);
	if (command && command->notes) {
		fputs(".PP\n", to);
		write_filled(to, command->notes);
	}
	if (command) {
		write_options(to, command);
	} else {
		fputs(".SH COMMANDS\n", to);
		for (const struct command *const *each = commands; *each; each++)
			write_term(to, (*each)->name, (*each)->summary);
	}
	write_lines(to, "EXAMPLES", command ? command->examples : OVERVIEW_EXAMPLES);
	fprintf(to, "%s.SH SEE ALSO\n", more_sections);
	for (const struct command *const *each = commands; !command && *each; each++)
		fprintf(to, ".BR ctprof\\-%s (1),\n", (*each)->name);
	fputs(command ? ".BR ctprof (1)\n" : ".BR perf (1)\n", to);
}
