/* `ctprof view`: profiles in a browser, served or as one file. */
#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/option/options.h"
#include "os/caller.h"
#include "os/output.h"
#include "web/load.h"
#include "web/page.h"
#include "web/pprof/view.h"
#include "web/site.h"

#define PAGE_START "<!doctype"
#define HTML_USAGE "--html takes the page to write, such as out.html"

static bool is_page(const char *path)
{
	AUTO_FREE char *target = realpath(path, NULL);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	char start[sizeof(PAGE_START)] = "";

	if (target && text_ends_with(target, ".html"))
		return true;
	return fd >= 0 && read(fd, start, sizeof(start) - 1) > 0 && !strcasecmp(start, PAGE_START);
}

/* Keeps `view --html *.folded` from destroying a profile. */
static int check_html_path(const char *out, struct error *err)
{
	WITH_CALLER_RIGHTS;
	struct stat file;

	if (!*out || text_ends_with(out, ".gz"))
		return error_set(err, -EINVAL, HTML_USAGE ", not \"%s\"", out);
	if (output_is_stdout(out) || stat(out, &file) < 0 || !S_ISREG(file.st_mode))
		return 0;
	if (output_check_spared(out, err) < 0)
		return error_set(err, -EINVAL, HTML_USAGE ", and %s is an input", out);
	if (file.st_size && !is_page(out))
		return error_set(err, -EINVAL, HTML_USAGE ", and %s holds something else", out);
	return 0;
}

static int check_options(struct options *options, struct error *err)
{
	bool has_address = option_given(options, "listen");

	if (options->html && (has_address || options->wants_pprof))
		return error_set(err, -EINVAL, "give only one of --html and %s",
				 has_address ? "--listen" : "--pprof");
	if (!has_address)
		http_address_parse("0", &options->address);
	options_protect_inputs(options);
	int rc = options->html ? check_html_path(options->html, err) : 0;

	return rc ?: options_check_inputs(options, err);
}

/* Source text goes to others, in a file or over a network, only if that is asked for. */
static int load_datasets(struct options *options, bool is_local, struct datasets *datasets,
			 struct error *err)
{
	AUTO_VEC word_list paths = options_inputs(options);

	if (options->source_paths.count && !is_local && !options->with_source)
		say("--source-path has no effect: source text goes to others only with --with-source.");
	datasets->code = (struct code_access){
		.is_shown = is_local || options->with_source,
		.sources = { (const char *const *)options->source_paths.items,
			     options->source_paths.count },
		.binaries.cache = options->load.symbols.sources.cache,
	};
	return source_folders_check(&datasets->code.sources, err)
		       ?: view_load_datasets(paths.items, paths.count, options->base_paths.count,
					     &options->load, datasets, err);
}

/* Loading may take long, so these two first try all else that can fail. */

static int write_html(struct options *options, struct datasets *datasets, struct error *err)
{
	AUTO(output_free) struct output *output = NULL;
	int rc = output_open(options->html, &output, err)
			 ?: load_datasets(options, false, datasets, err);

	if (rc < 0)
		return rc;
	rc = page_write_standalone(datasets, output_fd(output), err);
	if (rc < 0)
		return error_set(err, rc, "cannot write %s: %s", options->html, err->text);
	rc = output_commit(output, err);
	if (!rc && !output_is_stdout(options->html))
		say("Wrote %s. It opens in a browser, without ctprof or a network.", options->html);
	return rc;
}

static int serve(struct options *options, struct datasets *datasets, struct error *err)
{
	SCOPED(http_listener_deinit) struct http_listener listener = { .fd = -1 };
	int rc = http_listen(&options->address, &listener, err);

	if (rc < 0)
		return error_set(err, rc, "%s. Name another address with --listen", err->text);
	struct invitation invitation = { &listener, stdout, !options->no_browser };
	__auto_type launch = options->wants_pprof ? view_pprof_serve : site_serve;

	rc = options->wants_pprof ? pprof_check_servable(err) : 0;
	rc = rc ?: load_datasets(options, listener.is_loopback, datasets, err);
	return rc ?: launch(datasets, &invitation, err);
}

static int view(struct options *options, struct error *err)
{
	SCOPED(datasets_deinit) struct datasets datasets = { 0 };

	return (options->html ? write_html : serve)(options, &datasets, err);
}

const struct command view_command = {
	.name = "view",
	.bit = VIEW,
	.summary = "explore profiles in a browser: heat map, flame graph and comparisons",
	.description =
		"Shows profiles of any format in a browser: a heat map of when, and a flame graph of where.\n"
		"Record with --timeline to get the heat map. An agent's folder opens as one timeline.\n",
	.usage = "ctprof view FILE|FOLDER... [OPTION...] [FILTER...]\n",
	.examples = "sudo ctprof record --timeline -p 1234 -d 1m && ctprof view ctprof.pb.gz\n"
		    "ctprof view after.pb.gz --base before.pb.gz\n"
		    "ctprof view ctprof.pb.gz --start 10 --end 20 --html stall.html\n",
	.operands = OPERANDS_FILES,
	.check = check_options,
	.run = view,
};
