#include "web/pprof/tool.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "http/libraries.h"
#include "os/caller.h"
#include "os/log.h"
#include "web/pprof/private_port.h"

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

static char *path_as_operand(const char *path)
{
	return xasprintf("%s%s", *path == '-' ? "./" : "", path);
}

void pprof_build_command(const struct pprof_input *input, const char *address, text_list *words)
{
	add_tool(words);
	vec_push(words, xasprintf("-http=%s", address ?: ":"));
	if (address)
		vec_push(words, xstrdup("-no_browser"));
	/* Label boxes would crowd the functions out of the graph. */
	vec_push(words, xstrdup("-taghide=."));
	if (input->base_path && !input->is_base_scaled)
		vec_push(words, xstrdup("-normalize"));
	if (input->base_path)
		vec_push(words, xasprintf("-diff_base=%s", input->base_path));
	if (input->sample_type)
		vec_push(words, xasprintf("-sample_index=%s", input->sample_type));
	vec_push(words, path_as_operand(input->path));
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

int pprof_check_servable(struct error *err)
{
	int rc = pprof_check_installed(err) ?: mhd_load(err);

	if (rc == 0 && private_port_check(err) < 0)
		return error_set(err, -EPERM,
				 "pprof's web UI would be open to every user of this host: %s. "
				 "`ctprof view FILE` needs neither",
				 err->text);
	return rc;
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
	struct stat status;

	/* pprof by itself would serve a private file to every user. */
	if (stat(profile_path, &status) < 0 || (status.st_mode & S_IROTH)) {
		pprof_build_command(
			&(struct pprof_input){ profile_path, .sample_type = sample_type }, NULL,
			&words);
	} else if (!sample_type) {
		vec_push(&words, xstrdup("ctprof"));
		vec_push(&words, xstrdup("view"));
		vec_push(&words, xstrdup("--pprof"));
		vec_push(&words, path_as_operand(profile_path));
	}
	vec_for_each(word, &words) {
		AUTO_FREE char *quoted = text_for_shell(*word);
		AUTO_FREE char *before = line;

		line = xasprintf("%s %s", before, quoted);
	}
	if (words.count)
		say("%s", line);
}
