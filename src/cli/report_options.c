#include "cli/report_options.h"

#include <errno.h>

#include "analysis/heatmap.h"
#include "base/parse.h"
#include "cli/command.h"

const char report_help[] =
	"Shows where the time of profiles went, and when. It reads every format that convert does.\n"
	"\n"
	"Usage: ctprof report FILE... [--view VIEW] [OPTION...] [FILTER...]\n"
	"\n"
	"Views:\n"
	"  top                    functions, by their own and their total weight (the default)\n"
	"  flame                  the call tree\n"
	"  heatmap                samples over time, in parts of a second\n"
	"  events                 a trace's slices\n"
	"  threads, devices       the weight of each\n"
	"  info                   what the profile holds\n"
	"\n"
	"Options:\n"
	"      --json             print JSON\n"
	"      --sample-type TYPE such as samples, cpu or off_cpu; --view info lists them\n"
	"      --rows N           of a table (30, or all as JSON), or parts of a heat map's second (50)\n"
	"      --sort start|end   the order of events (start)\n" LOAD_OPTIONS_HELP "  -h, --help\n"
	"\n"
	"Flame trees:\n"
	"      --flavor NAME      standard, java, nodejs or nodejs-package\n"
	"      --package-name     the parts of each leaf's name, such as java/util/Map, are its stack\n"
	"      --inverted         start from the leaves\n"
	"      --min-percent P    leave out smaller frames (0.5, or 0 as JSON)\n"
	"\n"
	"Comparing, in the flame and top views:\n"
	"      --base FILE        the profile to compare with (the same one)\n"
	"      --base-start TIME  its range; --start and --end do not apply to it\n"
	"      --base-end TIME\n"
	"      --base-since WHEN  its clock times; --since and --until do not apply to it\n"
	"      --base-until WHEN\n"
	"      --compare amount|rate|share\n"
	"                         what a change means (amount between whole runs of a command, rate\n"
	"                         between spans of time, and share for bare counts)\n"
	"      --elided           show the stacks that only the base has\n"
	"\n" FILTERS_HELP "\n"
	"Examples:\n"
	"  ctprof report ctprof.pb.gz --view heatmap\n"
	"  ctprof report ctprof.pb.gz --view flame --start 12.2 --end 12.4\n"
	"  ctprof report agent-folder --since 03:10 --until 03:15 --base-since 02:00 --base-until 03:00\n"
	"  ctprof report new.folded --base old.folded\n"
	"  ctprof report host.trace.json.gz --view events --start 100ms --end 200ms --json\n";

enum {
	OPTION_VIEW = OPTION_AFTER_LOAD,
	OPTION_JSON,
	OPTION_SAMPLE_TYPE,
	OPTION_ROWS,
	OPTION_SORT,
	OPTION_FLAVOR,
	OPTION_PACKAGE_NAME,
	OPTION_INVERTED,
	OPTION_MIN_PERCENT,
	OPTION_BASE,
	OPTION_BASE_START,
	OPTION_BASE_END,
	OPTION_BASE_SINCE,
	OPTION_BASE_UNTIL,
	OPTION_COMPARE,
	OPTION_ELIDED,
};

static const struct option long_options[] = {
	LOAD_OPTIONS,
	{ "view", required_argument, NULL, OPTION_VIEW },
	{ "json", no_argument, NULL, OPTION_JSON },
	{ "sample-type", required_argument, NULL, OPTION_SAMPLE_TYPE },
	{ "rows", required_argument, NULL, OPTION_ROWS },
	{ "sort", required_argument, NULL, OPTION_SORT },
	{ "flavor", required_argument, NULL, OPTION_FLAVOR },
	{ "package-name", no_argument, NULL, OPTION_PACKAGE_NAME },
	{ "inverted", no_argument, NULL, OPTION_INVERTED },
	{ "min-percent", required_argument, NULL, OPTION_MIN_PERCENT },
	{ "base", required_argument, NULL, OPTION_BASE },
	{ "base-start", required_argument, NULL, OPTION_BASE_START },
	{ "base-end", required_argument, NULL, OPTION_BASE_END },
	{ "base-since", required_argument, NULL, OPTION_BASE_SINCE },
	{ "base-until", required_argument, NULL, OPTION_BASE_UNTIL },
	{ "compare", required_argument, NULL, OPTION_COMPARE },
	{ "elided", no_argument, NULL, OPTION_ELIDED },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

static const char *const view_names[] = {
	[VIEW_TOP] = "top",	  [VIEW_FLAME] = "flame",     [VIEW_HEATMAP] = "heatmap",
	[VIEW_EVENTS] = "events", [VIEW_THREADS] = "threads", [VIEW_DEVICES] = "devices",
	[VIEW_INFO] = "info",
};

#define IN(view) (1u << VIEW_##view)

/* The views in which an option means something. Without --view, some options imply theirs. */
static const struct {
	int option;
	unsigned views;
	enum view implied;
} scopes[] = {
	{ OPTION_SAMPLE_TYPE, IN(TOP) | IN(FLAME) | IN(HEATMAP) | IN(THREADS), VIEW_TOP },
	{ OPTION_ROWS, IN(TOP) | IN(HEATMAP) | IN(EVENTS) | IN(THREADS), VIEW_TOP },
	{ OPTION_SORT, IN(EVENTS), VIEW_EVENTS },
	{ OPTION_FLAVOR, IN(FLAME), VIEW_FLAME },
	{ OPTION_PACKAGE_NAME, IN(FLAME), VIEW_FLAME },
	{ OPTION_INVERTED, IN(FLAME), VIEW_FLAME },
	{ OPTION_MIN_PERCENT, IN(FLAME), VIEW_FLAME },
	{ OPTION_BASE, IN(TOP) | IN(FLAME), VIEW_TOP },
	{ OPTION_BASE_START, IN(TOP) | IN(FLAME), VIEW_TOP },
	{ OPTION_BASE_END, IN(TOP) | IN(FLAME), VIEW_TOP },
	{ OPTION_BASE_SINCE, IN(TOP) | IN(FLAME), VIEW_TOP },
	{ OPTION_BASE_UNTIL, IN(TOP) | IN(FLAME), VIEW_TOP },
	{ OPTION_COMPARE, IN(TOP) | IN(FLAME), VIEW_TOP },
	{ OPTION_ELIDED, IN(FLAME), VIEW_FLAME },
};

static const char *name_of(int value)
{
	const struct option *option = long_options;

	while (option->name && option->val != value)
		option++;
	return option->name ?: "";
}

static int require(bool holds, int option, const char *wanted, struct error *err)
{
	return holds ? 0
		     : error_set(err, -EINVAL, "--%s takes %s, not \"%s\"", name_of(option), wanted,
				 optarg);
}

static bool find_view(const char *name, enum view *view)
{
	for (*view = 0; *view < ARRAY_SIZE(view_names); ++*view)
		if (!strcmp(name, view_names[*view]))
			return true;
	return false;
}

static int take_value(struct report_options *options, int option, struct error *err)
{
	int64_t number = -1;

	switch (option) {
	case OPTION_VIEW:
		return require(find_view(optarg, &options->view), option,
			       "top, flame, heatmap, events, threads, devices or info", err);
	case OPTION_ROWS:
		return require(parse_number(optarg, 1, UINT32_MAX, &options->rows), option,
			       "a whole number from 1 up", err);
	case OPTION_SORT:
		options->order = strcmp(optarg, "end") != 0 ? EVENTS_BY_START : EVENTS_BY_END;
		return require(!strcmp(optarg, "start") || !strcmp(optarg, "end"), option,
			       "start or end", err);
	case OPTION_FLAVOR:
		return require(flavor_find(optarg, &options->flame.flavor), option, FLAVOR_NAMES,
			       err);
	case OPTION_MIN_PERCENT:
		parse_fixed(optarg, strlen(optarg), 6, &number);
		options->min_share = (double)number / 1e8;
		return require(number >= 0 && options->min_share <= 1, option, "0 to 100", err);
	case OPTION_COMPARE:
		options->has_compare_by = true;
		return require(compare_by_find(optarg, &options->compare_by), option,
			       "amount, rate or share", err);
	case OPTION_BASE_SINCE:
		return when_set_since(&options->base_when, "--base-since", optarg, err);
	case OPTION_BASE_UNTIL:
		return when_set_until(&options->base_when, "--base-until", optarg, err);
	case OPTION_BASE_START:
	case OPTION_BASE_END:
		return time_range_set(&options->base_range,
				      option == OPTION_BASE_END ? "--base-end" : "--base-start",
				      optarg, err);
	default:
		return load_take_option(&options->load, option, err);
	}
}

static int take_option(struct report_options *options, int option, struct error *err)
{
	switch (option) {
	case '?':
		return -EINVAL;
	case 'h':
		options->wants_help = true;
		return 0;
	case OPTION_JSON:
		options->as_json = true;
		return 0;
	case OPTION_SAMPLE_TYPE:
		options->sample_type = optarg;
		return 0;
	case OPTION_PACKAGE_NAME:
		options->flame.by_package_name = true;
		return 0;
	case OPTION_INVERTED:
		options->flame.is_inverted = true;
		return 0;
	case OPTION_BASE:
		vec_push(&options->base_paths, optarg);
		return 0;
	case OPTION_ELIDED:
		options->is_elided = true;
		return 0;
	default:
		return take_value(options, option, err);
	}
}

static int settle_view(struct report_options *options, const bool *is_given, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(scopes); i++)
		if (!is_given[OPTION_VIEW] && is_given[scopes[i].option] && !options->view)
			options->view = scopes[i].implied;
	for (size_t i = 0; i < ARRAY_SIZE(scopes); i++)
		if (is_given[scopes[i].option] && !(scopes[i].views & 1u << options->view))
			return error_set(err, -EINVAL, "--%s does not apply to the %s view",
					 name_of(scopes[i].option), view_names[options->view]);
	if (options->view == VIEW_HEATMAP && options->rows > HEATMAP_MAX_ROWS)
		return error_set(err, -EINVAL, "a heat map has at most %d --rows",
				 HEATMAP_MAX_ROWS);
	return 0;
}

static int check_paths(const struct report_options *options, struct error *err)
{
	AUTO_VEC VEC(char *) all = { 0 };

	for (size_t i = 0; i < options->path_count; i++)
		vec_push(&all, options->paths[i]);
	vec_for_each(path, &options->base_paths)
		vec_push(&all, *path);
	return load_check_paths(all.items, options->path_count ? all.count : 0, err);
}

int report_options_parse(int argc, char **argv, struct report_options *options, struct error *err)
{
	bool is_given[OPTION_ELIDED + 1] = { 0 };
	int option;

	options->min_share = -1;
	while ((option = next_option(argc, argv, ":h", long_options, err)) >= 0) {
		int rc = take_option(options, option, err);

		if (rc < 0 || options->wants_help)
			return rc;
		is_given[option] = true;
	}
	options->paths = argv + optind;
	options->path_count = argc - optind;
	if (options->base_when.is_given && !options->base_paths.count)
		for (size_t i = 0; i < options->path_count; i++)
			vec_push(&options->base_paths, options->paths[i]);
	return check_paths(options, err) ?: settle_view(options, is_given, err);
}

void report_options_deinit(struct report_options *options)
{
	load_options_deinit(&options->load);
	vec_free(&options->base_paths);
}
