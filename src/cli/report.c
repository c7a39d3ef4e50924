/* `ctprof report`: one view of profiles, for a terminal or as JSON. */
#include <errno.h>
#include <inttypes.h>

#include "analysis/align.h"
#include "analysis/filter/clock_range.h"
#include "analysis/heatmap.h"
#include "cli/option/options.h"
#include "format/folded.h"
#include "load/notes.h"
#include "os/output.h"
#include "profile/metadata.h"
#include "term/gpu_summary.h"
#include "term/views.h"

#define TABLE_ROWS 30
#define MIN_SHARE 0.005

struct report {
	struct options *options;
	struct loaded loaded, loaded_base;
	const struct profile *profile, *base; /* `base` is NULL if nothing is compared */
	struct view_query query, base_query;
	bool has_told_idle;
};

static void report_deinit(struct report *report)
{
	loaded_deinit(&report->loaded);
	loaded_deinit(&report->loaded_base);
}

static size_t table_rows(const struct report *report)
{
	return report->options->rows ?: (report->options->as_json ? SIZE_MAX : TABLE_ROWS);
}

/* Returns whether to print the view as text. If it is empty, this says why, also with --json. */
static bool prints_text(struct report *report, bool has_samples)
{
	if (!has_samples)
		load_explain_emptiness(&report->loaded, &report->query.filter);
	report->has_told_idle = !has_samples;
	return has_samples && !report->options->as_json;
}

/* Passes `rc` on, and has its error say that it is of the base. */
static int blame_base(const struct report *report, int rc, struct error *err)
{
	rc = load_name_untimed_file(&report->loaded_base, rc, err);
	return rc < 0 ? error_set(err, rc, "in the base, %s", err->text) : 0;
}

/* A comparison with an empty side would mislead: it shows no change, or everything as new. */
static int refuse_empty_side(const struct report *report, bool has_samples, bool base_has_samples,
			     struct error *err)
{
	if (has_samples && base_has_samples)
		return 0;
	const struct view_query *query = has_samples ? &report->base_query : &report->query;
	bool has_own_base = has_samples && report->loaded_base.profile;

	load_explain_emptiness(has_own_base ? &report->loaded_base : &report->loaded,
			       &query->filter);
	return error_set(err, -ERANGE, "the %s has no %s, so there is nothing to compare",
			 has_samples ? "base" : "selection", query->measure.type);
}

static int settle_comparison(const struct report *report, int64_t total, int64_t base_total,
			     struct comparison *comparison, struct error *err)
{
	const struct options *options = report->options;

	*comparison = (struct comparison){
		comparison_side_of(report->profile, &report->query, total),
		comparison_side_of(report->base, &report->base_query, base_total),
		options->compare_by,
	};
	/* JSON defaults to shares, which released scripts expect. */
	if (!option_given(options, "compare"))
		comparison->by =
			options->as_json ? COMPARE_BY_SHARE : comparison_default(comparison);
	return comparison_check(comparison, err);
}

static int compare_top(const struct report *report, struct top *top, struct comparison *comparison,
		       struct error *err)
{
	SCOPED(top_deinit) struct top base = { 0 };
	int rc = blame_base(report, top_build(report->base, &report->base_query, &base, err), err);

	rc = rc
		     ?: refuse_empty_side(report, top->rows.count || top->total,
					  base.rows.count || base.total, err);
	rc = rc ?: settle_comparison(report, top->total, base.total, comparison, err);
	if (!rc)
		top_compare(top, &base, comparison_scale(comparison));
	return rc;
}

static int show_top(struct report *report, struct error *err)
{
	SCOPED(top_deinit) struct top top = { 0 };
	struct comparison comparison;
	int rc = top_build(report->profile, &report->query, &top, err);

	if (!rc && report->base)
		rc = compare_top(report, &top, &comparison, err);
	if (rc < 0)
		return rc;
	if (prints_text(report, top.rows.count || top.total))
		print_top(&top, report->base ? &comparison : NULL, table_rows(report));
	else if (report->options->as_json)
		top_write_json(&top, table_rows(report), stdout);
	return 0;
}

static bool flame_has_samples(const struct flame *flame)
{
	return flame->nodes.count > 1 || flame_total(flame);
}

static int compare_flame(const struct report *report, const struct flame_options *shape,
			 struct flame *flame, struct flame *base, struct comparison *comparison,
			 struct error *err)
{
	int rc = flame_build(report->base, &report->base_query, shape, base, err);

	rc = blame_base(report, rc, err);
	rc = rc
		     ?: refuse_empty_side(report, flame_has_samples(flame), flame_has_samples(base),
					  err);
	rc = rc
		     ?: settle_comparison(report, flame_total(flame), flame_total(base), comparison,
					  err);
	if (!rc && report->options->is_elided)
		flame_elide(base, flame, comparison_scale(comparison));
	else if (!rc)
		flame_differentiate(flame, base, comparison_scale(comparison));
	return rc;
}

static int show_flame(struct report *report, struct error *err)
{
	const struct options *options = report->options;
	SCOPED(flame_deinit) struct flame flame = { 0 }, base = { 0 };
	const struct flame *shown = options->is_elided ? &base : &flame;
	double min_share =
		options->min_share < 0 && !options->as_json ? MIN_SHARE : options->min_share;
	struct flame_options shape = options->flame;
	struct comparison comparison;

	shape.min_share = report->base ? 0 : min_share;
	shape.omits_processes = report->base && profile_names_processes(report->profile) !=
							profile_names_processes(report->base);
	int rc = flame_build(report->profile, &report->query, &shape, &flame, err);

	if (!rc && report->base)
		rc = compare_flame(report, &shape, &flame, &base, &comparison, err);
	if (rc < 0)
		return rc;
	if (prints_text(report, flame_has_samples(&flame)))
		print_flame(shown, report->base ? &comparison : NULL, min_share);
	else if (options->as_json)
		flame_write_json(shown, min_share, stdout);
	return 0;
}

static int show_heatmap(struct report *report, struct error *err)
{
	SCOPED(heatmap_deinit) struct heatmap map = { 0 };
	int rc = heatmap_build(report->profile, &report->query,
			       report->options->rows ?: HEATMAP_DEFAULT_ROWS, &map, err);

	if (!rc && prints_text(report, map.max))
		print_heatmap(&map);
	else if (!rc && report->options->as_json)
		heatmap_write_json(&map, stdout);
	return rc;
}

static int show_events(struct report *report, struct error *err)
{
	SCOPED(events_deinit) struct event_list list = { 0 };
	int rc = events_build(report->profile, &report->query.filter, report->options->order, &list,
			      err);

	if (rc < 0)
		return rc;
	if (!report->profile->slices.list.count)
		say("Only traces have events, and this has none. `ctprof convert --to trace` makes "
		    "them from samples with times.");
	else if (!list.slices.count)
		say("No event passes the filters.");
	if (report->options->as_json)
		events_write_json(&list, table_rows(report), stdout);
	else if (list.slices.count)
		print_events(&list, table_rows(report));
	return 0;
}

static int show_threads(struct report *report, struct error *err)
{
	SCOPED(threads_deinit) struct thread_table table = { 0 };
	int rc = threads_build(report->profile, &report->query, &table, err);

	if (!rc && prints_text(report, table.rows.count))
		print_threads(&table, table_rows(report));
	else if (!rc && report->options->as_json)
		threads_write_json(&table, table_rows(report), stdout);
	return rc;
}

static int show_devices(struct report *report, struct error *err)
{
	SCOPED(device_table_deinit) struct device_table table = { 0 };
	SCOPED(text_list_deinit) text_list lines = { 0 };
	AUTO(profile_free) struct profile *part = NULL;
	int rc = filter_apply(report->profile, &report->query.filter, &part, err);

	if (rc < 0)
		return rc;
	device_table_read(&table, part);
	if (prints_text(report, table.rows.count))
		print_devices(&table);
	else if (report->options->as_json)
		device_table_write_json(&table, stdout);
	/* For a trace, that says if its profiler left the GPU out. */
	if (!report->options->as_json &&
	    (profile_tells_of_gpus(part) || profile_find_time(part, KIND_SLICE) >= 0))
		gpu_summary_describe(part, &lines);
	vec_for_each(line, &lines)
		terminal_print(NULL, "%s\n", *line);
	return 0;
}

static int show_ranks(struct report *report, struct error *err)
{
	AUTO(profile_free) struct profile *part = NULL;
	SCOPED(ranks_deinit) struct rank_table table = { 0 };
	const struct filter *filter = &report->query.filter;
	int rc = filter_is_empty(filter) ? 0 : filter_apply(report->profile, filter, &part, err);

	if (rc < 0)
		return rc;
	const struct profile *profile = part ?: report->profile;

	ranks_build(&table, profile);
	if (profile->samples.count && !table.ranks.count)
		say("No sample has a rank. ctprof takes it from RANK or the like in a process's environment, or from a PyTorch trace's distributedInfo.");
	if (prints_text(report, profile->samples.count) && table.ranks.count)
		print_ranks(&table, table_rows(report));
	else if (report->options->as_json)
		ranks_write_json(&table, stdout);
	return 0;
}

static void write_info_json(const struct report *report, const struct overview *overview)
{
	SCOPED(json_deinit) struct json json;

	json_init(&json, stdout, false);
	json_begin_object(&json, NULL);
	json_begin_array(&json, "files");
	vec_for_each(file, &report->loaded.files) {
		if (!loaded_starts_operand(&report->loaded, file))
			continue;
		json_begin_object(&json, NULL);
		json_text(&json, "path", file->operand);
		json_text(&json, "format", file->format->name);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_integer(&json, "idle_samples_dropped", report->loaded.idle_samples);
	overview_write_json(overview, &json);
	json_end_object(&json);
}

static int show_info(struct report *report, struct error *err)
{
	SCOPED(overview_deinit) struct overview overview = { 0 };
	AUTO(profile_free) struct profile *part = NULL;
	const struct filter *filter = &report->query.filter;
	int rc = filter_is_empty(filter) ? 0 : filter_apply(report->profile, filter, &part, err);

	if (rc < 0)
		return rc;
	overview_build(part ?: report->profile, &overview);
	if (report->options->as_json)
		write_info_json(report, &overview);
	else
		print_info(&report->loaded, &overview);
	return 0;
}

static const struct {
	struct choice choice;
	int (*show)(struct report *report, struct error *err);
	bool has_measure;
} views[] = {
	[VIEW_TOP] = { { "top", "functions, by their own and their total weight (the default)" },
		       show_top,
		       true },
	[VIEW_FLAME] = { { "flame", "the call tree" }, show_flame, true },
	[VIEW_HEATMAP] = { { "heatmap", "samples over time, in parts of a second" },
			   show_heatmap,
			   true },
	[VIEW_EVENTS] = { { "events", "a trace's slices" }, show_events, false },
	[VIEW_THREADS] = { { "threads", "the weight of each" }, show_threads, true },
	[VIEW_DEVICES] = { { "devices",
			     "the weight of each; a GPU's top kernels, and why it idled" },
			   show_devices,
			   false },
	[VIEW_RANKS] = { { "ranks", "which rank of a distributed job the others wait for" },
			 show_ranks,
			 false },
	[VIEW_INFO] = { { "info", "what the profile holds" }, show_info, false },
};

void list_views(choice_list *choices)
{
	for (size_t i = 0; i < ARRAY_SIZE(views); i++)
		vec_push(choices, views[i].choice);
}

/* The type to show, or NULL for the default. --device cpu, for one, leaves no GPU time to go by. */
static const char *choose_type(const struct report *report, bool counts)
{
	const struct profile *profile = report->profile;
	struct filter filter = report->query.filter;
	struct measure usual = measure_default(profile, MEASURE_WEIGHT);
	SCOPED(matcher_deinit) struct matcher matcher = { 0 };
	struct error unused;

	filter.range = (struct time_range){ 0 };
	if (report->options->sample_type || !measure_is_of_gpu(&usual) ||
	    filter_is_empty(&filter) || profile_find_time(profile, KIND_CPU) < 0 ||
	    matcher_init(&matcher, profile, &filter, &unused) < 0)
		return report->options->sample_type;
	vec_for_each(sample, &profile->samples)
		if (matcher_value(&matcher, &usual, sample))
			return NULL;
	return counts ? measure_plain_count(profile).type : sample_kinds[KIND_CPU].amount_type;
}

static int choose_measure(struct report *report, struct error *err)
{
	const struct options *options = report->options;
	bool counts = options->view == VIEW_FLAME || options->view == VIEW_HEATMAP;

	return measure_choose(report->profile, choose_type(report, counts),
			      counts ? MEASURE_COUNT : MEASURE_WEIGHT, &report->query.measure, err);
}

/*
 * Both sides go by one type. Where the base lacks ours, both go by their counts. Where their
 * samples do not weigh alike, both go by that weight.
 */
static int choose_base_measure(struct report *report, struct error *err)
{
	struct measure *ours = &report->query.measure, *theirs = &report->base_query.measure;
	int rc = measure_choose(report->base, ours->type, MEASURE_COUNT, theirs, err);

	if (report->options->sample_type)
		return blame_base(report, rc, err);
	if (rc < 0) {
		*ours = measure_like_samples(report->profile);
		*theirs = measure_like_samples(report->base);
	}
	int weight = measure_weight_index(report->profile, ours);
	int base_weight = measure_weight_index(report->base, theirs);
	bool is_mixed = measure_default(report->profile, MEASURE_COUNT).per_sample;
	bool is_base_mixed = measure_default(report->base, MEASURE_COUNT).per_sample;
	bool both_switch = weight >= 0 && base_weight >= 0 &&
			   (is_base_mixed ||
			    sample_weights_differ(measure_sample_weight(report->profile, ours),
						  measure_sample_weight(report->base, theirs)));

	if (weight >= 0 && (both_switch || is_mixed))
		*ours = measure_at(report->profile, weight);
	if (base_weight >= 0 && (both_switch || is_base_mixed))
		*theirs = measure_at(report->base, base_weight);
	return 0;
}

static bool are_same_windows(const struct profile *a, const struct profile *b)
{
	return a->time_ns == b->time_ns && a->duration_ns == b->duration_ns &&
	       a->samples.count == b->samples.count && !profile_timeline(a).has_times;
}

static int load_base(struct report *report, bool is_other_period, struct error *err)
{
	struct options *options = report->options;
	SCOPED(text_list_deinit) text_list notes = { 0 };
	bool has_period = options->load.when.is_given || options->base_when.is_given;

	options->load.rival = is_other_period ? options->load.when : (struct when){ 0 };
	options->load.when = options->base_when;
	int rc = load_profiles(options->base_paths.items, options->base_paths.count, &options->load,
			       &report->loaded_base, err);

	if (rc < 0)
		return rc;
	report->base = report->loaded_base.profile;
	if (is_other_period && has_period && are_same_windows(report->profile, report->base))
		return load_refuse_one_window(clock_range_of(report->base), err);
	/* Between two periods of the same files, processes with different names are not paired. */
	if (!is_other_period || !has_period)
		align_profiles(report->loaded.profile, report->loaded_base.profile, &notes);
	vec_for_each(note, &notes)
		say("%s", *note);
	return choose_measure(report, err) ?: choose_base_measure(report, err);
}

static void find_own_base(struct report *report)
{
	const struct options *options = report->options;
	bool has_range = options->base_range.has_start || options->base_range.has_end;
	struct error unused;
	/* Folded stacks with two counts bring their own base. */
	bool has_own = !has_range && !options->sample_type &&
		       !measure_choose(report->profile, FOLDED_BEFORE_TYPE, MEASURE_COUNT,
				       &report->base_query.measure, &unused);

	if (!has_own)
		report->base_query.measure = report->query.measure;
	report->base = has_range || has_own ? report->profile : NULL;
}

static int prepare(struct report *report, struct error *err)
{
	struct options *options = report->options;
	bool is_other_period =
		load_paths_meet(options->operands, options->operand_count,
				options->base_paths.items, options->base_paths.count);

	if (is_other_period)
		options->load.rival = options->base_when;
	int rc = load_profiles(options->operands, options->operand_count, &options->load,
			       &report->loaded, err);

	if (rc < 0)
		return rc;
	report->profile = report->loaded.profile;
	report->query.filter = options->load.filter;
	terminal_open();
	report->base_query.filter = report->query.filter;
	report->base_query.filter.range = options->base_range;
	if (options->base_paths.count)
		return load_base(report, is_other_period, err);
	rc = choose_measure(report, err);
	if (!rc)
		find_own_base(report);
	return rc;
}

/* On stdout, so that the warning stays with a view that is saved or pasted. */
static void print_unsampled(const struct report *report, const struct profile *profile,
			    const char *what)
{
	struct unsampled unsampled = profile ? profile_unsampled(profile) : (struct unsampled){ 0 };

	if (!unsampled.missed_ns || report->options->as_json || report->options->view == VIEW_INFO)
		return;
	putchar('\n');
	terminal_print(STYLE_BOLD, "The %s lacks %s of the CPU time that its tasks used.\n", what,
		       percent_of(unsampled.missed_ns, unsampled.used_ns, false).text);
}

/* Shares mislead if samples were lost or stacks are broken, so the views of weight say so. */
static void say_losses(const struct loaded *loaded, const char *what, bool tells_of_gpus)
{
	const struct profile *profile = loaded->profile;

	if (!profile || loaded->has_told_losses)
		return;
	vec_for_each(comment, &profile->comments) {
		const struct fact *fact = profile_fact(profile, *comment);

		if (!fact->is_hidden && (fact->kind == FACT_LOST || fact->kind == FACT_INCOMPLETE ||
					 fact->kind == FACT_UNSAMPLED ||
					 (tells_of_gpus && fact->kind == FACT_GPU_LOST)))
			say("%s, in the whole %s", profile_text(profile, *comment), what);
		if (tells_of_gpus && fact->kind == FACT_GPU_PROBLEM)
			say("GPU time in the %s: %s.", what, fact->name);
	}
}

static void mention_other_views(const struct profile *profile)
{
	int gpu = profile_find_time(profile, KIND_GPU);

	if (gpu >= 0 && measure_is_used(profile, gpu))
		say("--view devices tells how busy each GPU was, which lines launched its kernels, and why it idled.");
	if (profile_has_several_ranks(profile))
		say("--view ranks tells which rank the others wait for.");
}

static void say_caveats(const struct report *report)
{
	const struct options *options = report->options;

	if (views[options->view].has_measure) {
		load_mention_unused_files(&report->loaded, &report->query.measure);
		load_mention_unused_files(&report->loaded_base, &report->base_query.measure);
	}
	if (!options->sample_type && views[options->view].has_measure)
		load_mention_other_events(report->profile, &report->query.measure);
	if (!report->has_told_idle && options->view != VIEW_INFO)
		load_mention_idle(&report->loaded);
	if (report->loaded_base.idle_samples)
		say("Left out of the base: %" PRId64 " sample%s (%s).",
		    report->loaded_base.idle_samples, text_plural(report->loaded_base.idle_samples),
		    load_idle_meaning(&report->loaded_base));
	if (options->view != VIEW_INFO)
		say_losses(&report->loaded, "profile",
			   options->view != VIEW_DEVICES || options->as_json);
	say_losses(&report->loaded_base, "base", true);
	if (!option_given(options, "view") && !options->as_json && !report->base)
		mention_other_views(report->profile);
}

/* Without --view, an option that only some views have implies the first of them. */
static int settle_view(struct options *options, struct error *err)
{
	for_each_row(row, &report_command)
		if (row->views && option_given(options, row->name) &&
		    !option_given(options, "view"))
			options->view = options->view ?: (enum view)__builtin_ctz(row->views);
	for_each_row(row, &report_command)
		if (row->views && option_given(options, row->name) &&
		    !(row->views & 1u << options->view))
			return error_set(err, -EINVAL, "--%s does not apply to the %s view",
					 row->name, views[options->view].choice.name);
	if (options->view == VIEW_HEATMAP && options->rows > HEATMAP_MAX_ROWS)
		return error_set(err, -EINVAL, "a heat map has at most %d --rows",
				 HEATMAP_MAX_ROWS);
	return 0;
}

static int check_options(struct options *options, struct error *err)
{
	if (options->base_when.is_given && !options->base_paths.count)
		for (char **path = options->operands; *path; path++)
			vec_push(&options->base_paths, *path);
	return options_check_inputs(options, err) ?: settle_view(options, err);
}

static int run_report(struct options *options, struct error *err)
{
	SCOPED(report_deinit) struct report report = { .options = options };

	options_protect_inputs(options);
	int rc = output_check_spared("-", err);

	if (rc < 0)
		return rc;
	output_narrow_stdout();
	rc = prepare(&report, err);
	if (rc < 0)
		return rc;
	if ((options->is_elided || option_given(options, "compare")) && !report.base) {
		error_format(err, "--%s needs --base FILE, or --base-start and --base-end",
			     options->is_elided ? "elided" : "compare");
		return fail_usage(&report_command, err);
	}
	rc = views[options->view].show(&report, err);
	if (rc < 0)
		return load_name_untimed_file(&report.loaded, rc, err);
	if (options->as_json)
		putchar('\n');
	print_unsampled(&report, report.profile, "profile");
	print_unsampled(&report, report.loaded_base.profile, "base");
	if (flush_stdout(err) < 0)
		return -EIO;
	say_caveats(&report);
	return EXIT_OK;
}

const struct command report_command = {
	.name = "report",
	.bit = REPORT,
	.summary = "show a profile's top functions, flame tree, heat map, threads, GPUs or ranks",
	.description =
		"Shows where the time of profiles went, and when. It reads every format that convert does.\n",
	.usage = "ctprof report FILE... [--view VIEW] [OPTION...] [FILTER...]\n",
	.examples =
		"ctprof report ctprof.pb.gz --view heatmap\n"
		"ctprof report ctprof.pb.gz --view flame --start 12.2 --end 12.4\n"
		"ctprof report agent-folder --since 03:10 --until 03:15 --base-since 02:00 --base-until 03:00\n"
		"ctprof report rank-*.pt.trace.json --view ranks\n"
		"ctprof report new.folded --base old.folded\n"
		"ctprof report host.trace.json.gz --view events --start 100ms --end 200ms --json\n",
	.operands = OPERANDS_FILES,
	.check = check_options,
	.run = run_report,
};
