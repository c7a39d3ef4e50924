#include "analysis/comparison.h"

#include <errno.h>
#include <math.h>

#include "profile/timeline.h"

static const char *const names[] = {
	[COMPARE_BY_SHARE] = "share",
	[COMPARE_BY_AMOUNT] = "amount",
	[COMPARE_BY_RATE] = "rate",
};

bool compare_by_find(const char *name, enum compare_by *by)
{
	for (*by = 0; *by < ARRAY_SIZE(names); ++*by)
		if (!strcmp(name, names[*by]))
			return true;
	return false;
}

const char *compare_by_name(enum compare_by by)
{
	return names[by];
}

/* Only the agent, -a and --cgroup give these labels. */
static bool is_of_a_host(const struct profile *profile)
{
	for (uint32_t id = 1; id <= pool_count(&profile->label_sets); id++)
		if (profile_find_label(profile, id, HOST_LABEL) ||
		    profile_find_label(profile, id, "cgroup"))
			return true;
	return false;
}

bool profile_is_whole_run(const struct profile *profile)
{
	return (profile_find_fact(profile, FACT_RECORDED) ||
		profile_find_fact(profile, FACT_WHOLE_RUN)) &&
	       !profile_find_fact(profile, FACT_TIME_SPAN) && !is_of_a_host(profile);
}

struct comparison_side comparison_side_of(const struct profile *profile,
					  const struct view_query *query, int64_t total)
{
	struct timeline timeline = profile_timeline(profile);
	struct time_span range = time_range_span(&query->filter.range, &timeline);
	AUTO_VEC span_list spans = { 0 };

	profile_list_spans(profile, &spans);
	return (struct comparison_side){ profile, query, total,
					 spans_cover(&spans, range.start_ns, range.end_ns) };
}

static bool has_range(const struct comparison_side *side)
{
	return side->query->filter.range.has_start || side->query->filter.range.has_end;
}

static bool is_whole_run(const struct comparison_side *side)
{
	return !has_range(side) && profile_is_whole_run(side->profile);
}

static bool measure_the_same(const struct comparison *comparison)
{
	const struct measure *ours = &comparison->ours.query->measure;
	const struct measure *base = &comparison->base.query->measure;

	/* Folded stacks with two counts have their base as another type. */
	return (!strcmp(ours->unit, base->unit) || measure_is_count(ours->type)) &&
	       (!strcmp(ours->type, base->type) ||
		comparison->ours.profile == comparison->base.profile);
}

/* A count of samples means an amount only if a sample is known to weigh the same on both sides. */
static bool are_bare_counts(const struct comparison *comparison)
{
	const struct comparison_side *ours = &comparison->ours, *base = &comparison->base;

	if (!measure_is_count(ours->query->measure.type))
		return false;
	/* A span that a range cuts counts as one, however long the range is. */
	if (sample_type_nature(ours->query->measure.type) == SAMPLE_SPAN &&
	    ours->recorded_ns != base->recorded_ns && (has_range(ours) || has_range(base)))
		return true;
	if (ours->profile == base->profile)
		return ours->query->measure.index != base->query->measure.index;
	double weight = measure_sample_weight(ours->profile, &ours->query->measure);
	double base_weight = measure_sample_weight(base->profile, &base->query->measure);

	return weight <= 0 || base_weight <= 0 || sample_weights_differ(weight, base_weight);
}

enum compare_by comparison_default(const struct comparison *comparison)
{
	const struct comparison_side *ours = &comparison->ours, *base = &comparison->base;

	if (!measure_the_same(comparison) || are_bare_counts(comparison))
		return COMPARE_BY_SHARE;
	if (sample_type_nature(ours->query->measure.type) == SAMPLE_LEVEL ||
	    (is_whole_run(ours) && is_whole_run(base)))
		return COMPARE_BY_AMOUNT;
	if (ours->recorded_ns && base->recorded_ns)
		return COMPARE_BY_RATE;
	if (measure_is_count(ours->query->measure.type) && ours->profile != base->profile)
		return COMPARE_BY_SHARE;
	return COMPARE_BY_AMOUNT;
}

int comparison_check(const struct comparison *comparison, struct error *err)
{
	const struct measure *ours = &comparison->ours.query->measure;
	const struct measure *base = &comparison->base.query->measure;

	if (comparison->by != COMPARE_BY_SHARE && !measure_the_same(comparison))
		return error_set(err, -EINVAL, "%s/%s and the base's %s/%s compare only by share",
				 ours->type, ours->unit, base->type, base->unit);
	if (comparison->by != COMPARE_BY_RATE ||
	    (comparison->ours.recorded_ns && comparison->base.recorded_ns))
		return 0;
	return error_set(err, -EINVAL, "a rate needs a duration, and the %s has none",
			 comparison->ours.recorded_ns ? "base" : "profile");
}

double comparison_scale(const struct comparison *comparison)
{
	const struct comparison_side *ours = &comparison->ours, *base = &comparison->base;

	if (comparison->by == COMPARE_BY_SHARE)
		return base->total ? (double)ours->total / (double)base->total : 0;
	if (comparison->by == COMPARE_BY_AMOUNT)
		return 1;
	return (double)ours->recorded_ns / (double)base->recorded_ns;
}

/* Sets `is_narrowed` if the side has filters that the whole lacks. */
static int find_share(const struct comparison_side *side, double *share, bool *is_narrowed,
		      struct error *err)
{
	const struct filter *filter = &side->query->filter;
	struct view_query whole = *side->query;
	SCOPED(stack_sums_deinit) struct stack_sums sums = { 0 };

	whole.filter.range = (struct time_range){ 0 };
	*is_narrowed |= !filter_is_empty(&whole.filter);
	whole.filter.frames = (struct frame_filter){ 0 };
	whole.filter.dsos = (text_list){ 0 };
	if (frame_filter_is_empty(&filter->frames) && !filter->dsos.count)
		whole.filter = (struct filter){ 0 };
	whole.filter.range = filter->range;
	int rc = stack_sums_build(side->profile, &whole, &sums, err);

	*share = sums.total ? (double)side->total / (double)sums.total : 0;
	return rc;
}

int comparison_growth(const struct comparison *comparison, struct growth *growth, struct error *err)
{
	double now = (double)comparison->ours.total;
	double before = comparison_scale(comparison) * (double)comparison->base.total;

	*growth = (struct growth){ .by = comparison->by };
	if (comparison->by == COMPARE_BY_SHARE) {
		bool is_narrowed = false;
		int rc = find_share(&comparison->ours, &growth->share, &is_narrowed, err);

		rc = rc ?: find_share(&comparison->base, &growth->base_share, &is_narrowed, err);
		if (rc < 0)
			return rc;
		growth->is_of_all = !is_narrowed;
		now = growth->share;
		before = growth->base_share;
	}
	if (before == 0)
		return error_set(err, -ERANGE,
				 "the base's values add up to 0, so growth has no percentage");
	growth->change = (now - before) / fabs(before);
	return 0;
}
