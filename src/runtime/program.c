#include "runtime/program.h"

#include <ctype.h>
#include <limits.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "object/mapped_file.h"
#include "os/guarded.h"
#include "runtime/runtime.h"

#define MAX_ARGUMENTS_SIZE (8 << 20)

#define SHELL(name)                                                                                \
	{                                                                                          \
		name, "abefhilmnpruvxBCEHPT", "oO", "", " --login --noprofile --norc --posix ",    \
			" --init-file --rcfile ", ""                                               \
	}

/* Those that have no runtime of their own. */
static const struct command_syntax interpreters[] = {
	{ "perl", "atTuUwWX", "I", "CmM", "", "", "" },
	SHELL("sh"),
	SHELL("bash"),
	SHELL("dash"),
	SHELL("zsh"),
};

static bool is_named(const struct command_syntax *syntax, const char *name)
{
	if (!syntax || !text_starts_with(name, syntax->executable))
		return false;
	const char *rest = name + strlen(syntax->executable);

	return !*rest || isdigit((unsigned char)*rest) || !strcmp(rest, "js"); /* Debian's nodejs */
}

static const struct command_syntax *syntax_of(const char *path)
{
	for (size_t i = 0; i < RUNTIME_COUNT; i++)
		if (is_named(runtimes[i]->syntax, path_base(path)))
			return runtimes[i]->syntax;
	for (size_t i = 0; i < ARRAY_SIZE(interpreters); i++)
		if (is_named(&interpreters[i], path_base(path)))
			return &interpreters[i];
	return NULL;
}

size_t program_first_runtime(const struct process *process)
{
	const struct backing *executable = process ? process->executable.backing : NULL;

	for (size_t i = 0; executable && i < RUNTIME_COUNT; i++)
		if (is_named(runtimes[i]->syntax, path_base(executable->path)))
			return i;
	return 0;
}

static bool is_listed(const char *list, const char *word)
{
	AUTO_FREE char *spaced = xasprintf(" %s ", word);

	return strstr(list, spaced);
}

/* Takes the option's value too. Returns false for one that is not known, such as -c. */
static bool skip_option(const struct command_syntax *syntax, const char *word, struct cursor *c)
{
	if (is_listed(syntax->long_with_value, word))
		return cursor_text(c);
	/* As --heap=1g, or Java's -javaagent:x.jar. */
	size_t name_length = strspn(word, "-_abcdefghijklmnopqrstuvwxyz0123456789");

	if (is_listed(syntax->long_flags, word) ||
	    (word[1] == '-' && word[name_length] == '=' && !text_starts_with(word, "--eval") &&
	     !text_starts_with(word, "--print")) ||
	    (!*syntax->flags && word[name_length] == ':'))
		return true;
	const char *rest = word + 1 + strspn(word + 1, syntax->flags);

	if (*rest && strchr(syntax->with_value, *rest))
		return rest[1] || cursor_text(c);
	return *rest ? strchr(syntax->attached, *rest) != NULL : rest > word + 1;
}

/* After an option that is not known, any word could be its value, and so a secret. */
static const char *find_program(const struct command_syntax *syntax, struct cursor *c)
{
	while (cursor_left(c)) {
		const char *word = cursor_text(c);

		if (word[0] != '-')
			return word[0] == '@' || word[0] == '+' ? "" : word;
		const char *rest = word + 1 + strspn(word + 1, syntax->flags);
		char letter[] = { '-', *rest, 0 };

		if (is_listed(syntax->naming, word))
			return cursor_text(c);
		if (*syntax->flags && is_listed(syntax->naming, letter))
			return rest[1] ? rest + 1 : cursor_text(c);
		if (!skip_option(syntax, word, c))
			break;
	}
	return "";
}

static char *base_name(const char *path)
{
	AUTO_FREE char *copy = path_undeleted(path);

	if (text_ends_with(copy, "/"))
		copy[strlen(copy) - 1] = '\0';
	return xstrndup(path_base(copy), NAME_MAX);
}

char *program_in_arguments(const char *executable, struct bytes arguments)
{
	const struct command_syntax *syntax = syntax_of(executable);
	struct cursor c = cursor_at(arguments, 0);
	/* A process that sets its title overwrites its arguments. */
	const char *program = syntax && syntax_of(cursor_text(&c)) ? find_program(syntax, &c) : "";

	return base_name(*program && strcmp(program, ".") != 0 ? program : executable);
}

/* Since the sample, it may have gone on to another executable, with other arguments. */
static bool still_runs(uint32_t tid, const char *executable)
{
	AUTO_FREE char *link = xasprintf("/proc/%u/exe", tid);
	char target[PATH_MAX] = "";

	return readlink(link, target, sizeof(target) - 1) > 0 &&
	       syntax_of(target) == syntax_of(executable);
}

char *program_of_process(uint32_t pid, uint32_t tid, const char *executable)
{
	if (!syntax_of(executable))
		return base_name(executable);
	AUTO_FREE char *path = xasprintf("/proc/%u/cmdline", tid);
	size_t size = 0;
	AUTO_FREE char *text = guarded_read(pid, path, MAX_ARGUMENTS_SIZE, &size);

	if (!text)
		return base_name(executable);
	char *program = program_in_arguments(
		executable,
		(struct bytes){ (const uint8_t *)text, still_runs(tid, executable) ? size : 0 });

	explicit_bzero(text, size);
	return program;
}
