/* `ctprof view`: profiles in a browser, served or as one file. */
#include <errno.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/view_load.h"
#include "cli/view_output.h"
#include "load/profile_file.h"
#include "web/launch.h"
#include "web/page.h"
#include "web/pprof/view.h"

static const char help[] =
	"Shows profiles of any format in a browser: a heat map of when, and a flame graph of where.\n"
	"Record with --timeline to get the heat map. An agent's folder opens as one timeline.\n"
	"\n"
	"Usage: ctprof view FILE|FOLDER... [OPTION...] [FILTER...]\n"
	"\n"
	"Options:\n"
	"      --base FILE        compare with this profile or folder; repeat it to merge several\n"
	"      --listen ADDR      PORT or HOST:PORT (127.0.0.1, on any free port)\n"
	"      --no-browser       only print the address\n"
	"      --html OUT         write one file that works without a server, and end\n"
	"      --pprof            serve pprof's web UI instead\n" LOAD_OPTIONS_HELP "  -h, --help\n"
	"\n" FILTERS_HELP "\n"
	"Examples:\n"
	"  sudo ctprof record --timeline -p 1234 -d 1m && ctprof view ctprof.pb.gz\n"
	"  ctprof view after.pb.gz --base before.pb.gz\n"
	"  ctprof view ctprof.pb.gz --start 10 --end 20 --html stall.html\n";

enum {
	OPTION_BASE = OPTION_AFTER_LOAD,
	OPTION_LISTEN,
	OPTION_NO_BROWSER,
	OPTION_HTML,
	OPTION_PPROF,
};

struct view_options {
	VEC(char *) paths; /* those of the base come first */
	size_t base_count;
	struct load_options load;
	struct http_address address;
	const char *html;
	bool has_address, shuns_browser, wants_pprof;
};

static void view_options_deinit(struct view_options *options)
{
	vec_free(&options->paths);
	load_options_deinit(&options->load);
}

static int take_option(struct view_options *options, int option, struct error *err)
{
	switch (option) {
	case '?':
		return -EINVAL;
	case OPTION_BASE:
		vec_push(&options->paths, optarg);
		options->base_count++;
		return 0;
	case OPTION_LISTEN:
		options->has_address = true;
		if (http_address_parse(optarg, &options->address))
			return 0;
		return error_set(err, -EINVAL,
				 "--listen takes PORT, HOST:PORT or [IPV6]:PORT, not \"%s\"",
				 optarg);
	case OPTION_NO_BROWSER:
		options->shuns_browser = true;
		return 0;
	case OPTION_HTML:
		options->html = optarg;
		return 0;
	case OPTION_PPROF:
		options->wants_pprof = true;
		return 0;
	default:
		return load_take_option(&options->load, option, err);
	}
}

static int check_options(const struct view_options *options, struct error *err)
{
	size_t count = options->paths.count;

	if (options->html && (options->has_address || options->wants_pprof))
		return error_set(err, -EINVAL, "give only one of --html and %s",
				 options->has_address ? "--listen" : "--pprof");
	profile_files_protect(options->paths.items, count);
	if (options->html && view_check_output(options->html, err) < 0)
		return -EINVAL;
	return load_check_paths(options->paths.items, count > options->base_count ? count : 0, err);
}

static int load_datasets(struct view_options *options, struct datasets *datasets, struct error *err)
{
	return view_load_datasets(options->paths.items, options->paths.count, options->base_count,
				  &options->load, datasets, err);
}

/* Each of these fails before the loading, which may be long, if it can. */

static int write_html(struct view_options *options, struct datasets *datasets, struct error *err)
{
	AUTO(output_free) struct output *output = NULL;
	int rc = output_open(options->html, &output, err) ?: load_datasets(options, datasets, err);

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

static int serve(struct view_options *options, struct datasets *datasets, struct error *err)
{
	SCOPED(http_listener_deinit) struct http_listener listener = { .fd = -1 };
	int rc = http_listen(&options->address, &listener, err);

	if (rc < 0)
		return error_set(err, rc, "%s. Name another address with --listen", err->text);
	struct invitation invitation = { &listener, stdout, !options->shuns_browser };
	__auto_type launch = options->wants_pprof ? view_pprof_serve : view_launch_site;

	rc = options->wants_pprof ? pprof_check_servable(err) : 0;
	rc = rc ?: load_datasets(options, datasets, err);
	return rc ?: launch(datasets, &invitation, err);
}

static int view(int argc, char **argv)
{
	static const struct option long_options[] = {
		LOAD_OPTIONS,
		{ "base", required_argument, NULL, OPTION_BASE },
		{ "listen", required_argument, NULL, OPTION_LISTEN },
		{ "no-browser", no_argument, NULL, OPTION_NO_BROWSER },
		{ "html", required_argument, NULL, OPTION_HTML },
		{ "pprof", no_argument, NULL, OPTION_PPROF },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	SCOPED(view_options_deinit) struct view_options options = { 0 };
	SCOPED(datasets_deinit) struct datasets datasets = { 0 };
	struct error err;
	int option;

	http_address_parse("0", &options.address);
	while ((option = next_option(argc, argv, ":h", long_options, &err)) >= 0) {
		if (option == 'h')
			return print_help(&view_command);
		if (take_option(&options, option, &err) < 0)
			return fail_usage(&view_command, &err);
	}
	for (int i = optind; i < argc; i++)
		vec_push(&options.paths, argv[i]);
	if (check_options(&options, &err) < 0)
		return fail_usage(&view_command, &err);
	__auto_type run = options.html ? write_html : serve;

	return run(&options, &datasets, &err) < 0 ? fail(&err) : EXIT_OK;
}

const struct command view_command = {
	.name = "view",
	.summary = "explore profiles in a browser: heat map, flame graph and comparisons",
	.help = help,
	.run = view,
};
