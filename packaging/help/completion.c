#include "manual.h"

#define LIST_SIGN ",..."

/* How the shells complete a value of this name. */
static const struct value_kind {
	const char *name, *bash, *zsh;
} kinds[] = {
	{ "FILE", "file", "_files" },	  { "OUT", "file", "_files" },
	{ "DIR", "folder", "_files -/" }, { "PATH", "cgroup", "_ctprof_cgroups" },
	{ "PID", "pid", "_ctprof_pids" }, { "TID", "tid", "_ctprof_tids" },
};

static const struct value_kind operand_kinds[] = {
	[OPERANDS_NONE] = { .bash = "other" },
	[OPERANDS_FILES] = { .bash = "file", .zsh = "*:profile:_files" },
	[OPERANDS_PROGRAM] = { .bash = "command", .zsh = "(-)*:::command:_ctprof_command" },
};

static bool is_list(const struct option_row *row)
{
	return row->value && text_ends_with(row->value, LIST_SIGN);
}

/* NULL if its name tells nothing. */
static const struct value_kind *kind_of(const struct option_row *row)
{
	AUTO_FREE char *name = xstrndup(row->value, strcspn(row->value, ","));

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (!strcmp(name, kinds[i].name))
			return &kinds[i];
	return NULL;
}

/* "one|list KIND CHOICE...", as completion.bash reads it. */
static char *bash_kind(const struct option_row *row)
{
	if (!row->value || row_has_optional_value(row))
		return xstrdup(row->value ? "one optional" : "one flag");
	AUTO_FREE char *choices = row_join_choices(row, " ", " ");
	const struct value_kind *kind = kind_of(row);
	const char *count = is_list(row) ? "list" : "one";

	return *choices ? xasprintf("%s choice %s", count, choices)
			: xasprintf("%s %s", count, kind ? kind->bash : "other");
}

void write_bash_table(FILE *to)
{
	fputs("\n_ctprof_table() {\n\tcase $1 in\n\t'')\n\t\tkinds=([operands]='one choice", to);
	for (const struct command *const *command = commands; *command; command++)
		fprintf(to, " %s", (*command)->name);
	fputs("')\n\t\t;;\n", to);
	for (const struct command *const *command = commands; *command; command++) {
		fprintf(to, "\t'%s')\n\t\tkinds=(\n", (*command)->name);
		for_each_row(row, *command) {
			if (!row->read)
				continue;
			AUTO_FREE char *kind = bash_kind(row);

			fputs("\t\t\t", to);
			if (row->letter)
				fprintf(to, "[-%c]='%s' ", row->letter, kind);
			fprintf(to, "[--%s]='%s'\n", row->name, kind);
		}
		fprintf(to, "\t\t\t[operands]='one %s'\n\t\t)\n\t\t;;\n",
			operand_kinds[(*command)->operands].bash);
	}
	fputs("\tesac\n}\n", to);
}

/* For within single quotes. A backslash goes before each of the `special` characters. */
static void write_escaped(FILE *to, const char *text, const char *special)
{
	for (; *text; text++) {
		if (*text == '\'')
			fputs("'\\''", to);
		else
			fprintf(to, "%s%c", strchr(special, *text) ? "\\" : "", *text);
	}
}

static void write_zsh_value(FILE *to, const struct option_row *row)
{
	AUTO_FREE char *choices = row_join_choices(row, " ", " ");
	const struct value_kind *kind = kind_of(row);
	const char *name = row->value + strspn(row->value, "[=");

	fprintf(to, "%s%.*s:", row_has_optional_value(row) ? "::" : ":", (int)strcspn(name, "]"),
		name);
	if (*choices)
		fprintf(to, is_list(row) ? "_sequence compadd - %s" : "(%s)", choices);
	else if (kind)
		fprintf(to, "%s%s", is_list(row) ? "_sequence " : "", kind->zsh);
	else
		fputc(' ', to);
}

/* A spec of _arguments, for its letter or its long name. */
static void write_zsh_option(FILE *to, const struct option_row *row, bool by_letter)
{
	AUTO_FREE char *description = row_description(row);

	fputs("\t\t'", to);
	if (row->repeats || is_list(row))
		fputc('*', to);
	else if (row->letter)
		fprintf(to, "(-%c --%s)", row->letter, row->name);
	if (by_letter)
		fprintf(to, "-%c%s[", row->letter, row->value ? "+" : "");
	else
		fprintf(to, "--%s%s%s[", row->name, row->value ? "=" : "",
			row_has_optional_value(row) ? "-" : "");
	write_escaped(to, description, "[]\\:");
	fputc(']', to);
	if (row->value)
		write_zsh_value(to, row);
	fputs("'\n", to);
}

void write_zsh_table(FILE *to)
{
	fputs("\n_ctprof_table() {\n\tcase $1 in\n\t'') specs=(\n", to);
	for (const struct command *const *command = commands; *command; command++) {
		fprintf(to, "\t\t'%s:", (*command)->name);
		write_escaped(to, (*command)->summary, "");
		fputs("'\n", to);
	}
	for (const struct command *const *command = commands; *command; command++) {
		const char *operands = operand_kinds[(*command)->operands].zsh;

		fprintf(to, "\t) ;;\n\t'%s') specs=(\n", (*command)->name);
		for_each_row(row, *command) {
			if (row->letter)
				write_zsh_option(to, row, true);
			if (row->read)
				write_zsh_option(to, row, false);
		}
		if (operands)
			fprintf(to, "\t\t'%s'\n", operands);
	}
	fputs("\t) ;;\n\tesac\n}\n\n", to);
}
