#include "cli/pprof_tool.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/caller.h"
#include "base/text.h"
#include "cli/child.h"
#include "cli/command.h"

static bool is_program(const char *folder, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & 0111);
}

/* Its bare name if it is on PATH; else its path in `usual_folder`, which sudo's PATH lacks. */
static char *find_program(const char *name, const char *usual_folder)
{
	WITH_CALLER_RIGHTS;
	AUTO_FREE char *folders = xstrdup(getenv("PATH") ?: "/usr/bin:/bin");

	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));)
		if (is_program(*folder ? folder : ".", name))
			return xstrdup(name);
	return is_program(usual_folder, name) ? xasprintf("%s/%s", usual_folder, name) : NULL;
}

/* Returns false if there is no pprof; then the words are those that would work with one. */
static bool add_tool(text_list *words)
{
	AUTO_FREE char *installed = xasprintf("%s/go/bin", caller_home() ?: "");
	char *pprof = find_program("pprof", installed);
	char *go = pprof ? NULL : find_program("go", "/usr/local/go/bin");

	vec_push(words, pprof ?: go ?: xstrdup("pprof"));
	if (go) {
		vec_push(words, xstrdup("tool"));
		vec_push(words, xstrdup("pprof"));
	}
	return pprof || go;
}

static void build_command(const char *profile_path, const char *base_path, const char *sample_type,
			  text_list *words)
{
	add_tool(words);
	vec_push(words, xstrdup("-http=:"));
	/* Label boxes would crowd the functions out of the graph. */
	vec_push(words, xstrdup("-taghide=."));
	if (base_path) {
		vec_push(words, xstrdup("-normalize"));
		vec_push(words, xasprintf("-diff_base=%s", base_path));
	}
	if (sample_type)
		vec_push(words, xasprintf("-sample_index=%s", sample_type));
	vec_push(words, xasprintf("%s%s", profile_path[0] == '-' ? "./" : "", profile_path));
}

int pprof_check_installed(struct error *err)
{
	SCOPED(text_list_deinit) text_list words = { 0 };

	if (add_tool(&words))
		return 0;
	return error_set(
		err, -ENOENT,
		"neither pprof nor go is on PATH. Go brings a pprof: sudo apt install golang-go graphviz");
}

bool pprof_has_graphviz(void)
{
	AUTO_FREE char *dot = find_program("dot", "/usr/bin");

	return dot;
}

void pprof_print_command(const char *profile_path, const char *sample_type)
{
	SCOPED(text_list_deinit) text_list words = { 0 };
	AUTO_FREE char *line = xstrdup(" ");

	build_command(profile_path, NULL, sample_type, &words);
	vec_for_each(word, &words) {
		AUTO_FREE char *quoted = text_for_shell(*word);
		AUTO_FREE char *before = line;

		line = xasprintf("%s %s", before, quoted);
	}
	say("%s", line);
}

int pprof_serve(const char *profile_path, const char *base_path, int signal_fd, struct error *err)
{
	SCOPED(text_list_deinit) text_list words = { 0 };
	SCOPED(child_deinit) struct child pprof = { 0 };

	build_command(profile_path, base_path, NULL, &words);
	vec_push(&words, NULL);
	if (!pprof_has_graphviz())
		say("pprof's Graph view needs Graphviz. Its flame graph, /ui/flamegraph, does not.");
	int rc = child_prepare(&(struct child_options){ .argv = words.items }, &pprof, err);

	if (rc == 0)
		rc = child_release(&pprof, err);
	if (rc < 0)
		return rc;
	say("Starting pprof. Press Ctrl-C to end it.");
	say("It asks for no token, so every user of this host can see the profile meanwhile.");
	struct child_end end = child_wait(&pprof, signal_fd);

	if (end.status && !end.was_asked)
		return error_set(err, -ECHILD, "pprof failed with status %d", end.status);
	return 0;
}
