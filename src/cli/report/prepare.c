/* What a report is of: the profile, its base, their sample types, and what a change means. */
#include <errno.h>

#include "analysis/align.h"
#include "analysis/filter/clock_range.h"
#include "analysis/gpu/gpus.h"
#include "cli/report/report.h"
#include "format/folded.h"
#include "load/notes.h"
#include "term/terminal.h"

void report_deinit(struct report *report)
{
	overlay_deinit(&report->overlay);
	overlay_deinit(&report->base_overlay);
	filter_deinit(&report->relabelled);
	function_match_deinit(&report->function);
	loaded_deinit(&report->loaded);
	loaded_deinit(&report->loaded_base);
}

int report_blame_base(const struct report *report, int rc, struct error *err)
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

int report_compare(struct report *report, struct side_total ours, struct side_total base,
		   struct error *err)
{
	const struct options *options = report->options;
	struct comparison *comparison = &report->comparison;
	int rc = refuse_empty_side(report, ours.has_samples, base.has_samples, err);

	*comparison = (struct comparison){
		comparison_side_of(report->profile, &report->query, ours.total),
		comparison_side_of(report->base, &report->base_query, base.total),
		options->compare_by,
	};
	/* JSON defaults to shares, which released scripts expect. */
	if (!option_given(options, "compare"))
		comparison->by =
			options->as_json ? COMPARE_BY_SHARE : comparison_default(comparison);
	rc = rc ?: comparison_check(comparison, err);
	return !rc && option_given(options, "fail-above") ? report_judge(report, err) : rc;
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
	bool counts = report_views[report->options->view].counts;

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
		return report_blame_base(report, rc, err);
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
	bool is_asked_for = has_range || options->base_labels.count;
	struct error unused;
	/* Folded stacks with two counts bring their own base. */
	bool has_own = !is_asked_for && !options->sample_type &&
		       !measure_choose(report->profile, FOLDED_BEFORE_TYPE, MEASURE_COUNT,
				       &report->base_query.measure, &unused);

	if (!has_own)
		report->base_query.measure = report->query.measure;
	if (!has_range && !has_own)
		report->base_query.filter.range = report->query.filter.range;
	report->base = is_asked_for || has_own ? report->profile : NULL;
}

static int load_sides(struct report *report, struct error *err)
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
	if (report_views[options->view].needs_all_frames) {
		report->query.filter.frames.hide = (text_list){ 0 };
		report->query.filter.frames.code = CODE_ALL;
	}
	terminal_open();
	if (options->base_labels.count)
		rc = filter_with_labels(&report->query.filter, options->base_labels.items,
					options->base_labels.count, &report->relabelled, err);
	if (rc < 0)
		return rc;
	report->base_query.filter =
		options->base_labels.count ? report->relabelled : report->query.filter;
	report->base_query.filter.range = options->base_range;
	if (options->base_paths.count)
		return load_base(report, is_other_period, err);
	rc = choose_measure(report, err);
	if (!rc)
		find_own_base(report);
	return rc;
}

int report_prepare(struct report *report, struct error *err)
{
	const struct frame_filter *frames = &report->query.filter.frames;
	int rc = load_sides(report, err);
	bool is_own_base = report->base == report->profile;

	rc = rc ?: frame_filter_hide(frames, &report->profile, &report->overlay, err);
	if (is_own_base)
		report->base = report->profile;
	else if (!rc && report->base)
		rc = frame_filter_hide(frames, &report->base, &report->base_overlay, err);
	if (!rc && report_views[report->options->view].needs_function)
		rc = function_lookup(report->profile, &report->query, report->options->function,
				     &report->function, err);
	return rc;
}
