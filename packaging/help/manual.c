/* ctprof-manual SOURCES FOLDER DATE: writes the man pages, the completions and the reference. */
#include "manual.h"

#include <err.h>
#include <fcntl.h>

#include "base/file.h"

#define MAX_SOURCE_SIZE (1 << 20)

static char *read_source(const char *folder, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	size_t size;
	char *text = fd < 0 ? NULL : file_read_fd(fd, MAX_SOURCE_SIZE, &size);

	if (!text)
		err(EXIT_FAILURE, "cannot read %s", path);
	return text;
}

static FILE *create(const char *folder, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
	FILE *file = fopen(path, "we");

	if (!file)
		err(EXIT_FAILURE, "cannot write %s", path);
	return file;
}

static void finish(FILE *file, const char *folder)
{
	if (ferror(file) || fclose(file) != 0)
		err(EXIT_FAILURE, "cannot write to %s", folder);
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(EXIT_USAGE, "give SOURCES FOLDER DATE");
	const char *sources = argv[1], *folder = argv[2], *date = argv[3];
	AUTO_FREE char *overview = read_source(sources, "overview.man");
	AUTO_FREE char *bash = read_source(sources, "completion.bash");
	AUTO_FREE char *zsh = read_source(sources, "completion.zsh");
	FILE *to = create(folder, "man1/ctprof.1");

	write_man_page(to, NULL, date, overview);
	finish(to, folder);
	for (const struct command *const *command = commands; *command; command++) {
		AUTO_FREE char *name = xasprintf("man1/ctprof-%s.1", (*command)->name);

		to = create(folder, name);
		write_man_page(to, *command, date, "");
		finish(to, folder);
	}

	to = create(folder, "ctprof.bash");
	fputs(bash, to);
	write_bash_table(to);
	finish(to, folder);

	to = create(folder, "ctprof.zsh");
	fputs("#compdef ctprof\n", to);
	write_zsh_table(to);
	fputs(zsh, to);
	finish(to, folder);

	to = create(folder, "reference.md");
	write_reference(to);
	finish(to, folder);
	return EXIT_SUCCESS;
}
