/* `ctprof report --fail-above`: whether the selection has grown too much. */
#include <math.h>

#include "cli/report/report.h"

/* Scaling by a rate must not push growth that is just at the limit over it. */
#define ROUNDING 1e-9

int report_judge(struct report *report, struct error *err)
{
	const struct options *options = report->options;
	struct comparison comparison = report->comparison;
	struct growth *growth = &report->growth;

	/* JSON has changes in shares, but the verdict is the same with and without it. */
	if (!option_given(options, "compare"))
		comparison.by = comparison_default(&comparison);
	int rc = comparison_growth(&comparison, growth, err);

	if (!rc && growth->is_of_all && !option_given(options, "compare"))
		return error_set(
			err, -EINVAL,
			"--fail-above could never fail: these profiles compare by share, and "
			"the selection is all of each. Narrow it, as with --focus, or give "
			"--compare amount if a sample weighs the same in both");
	return rc;
}

int report_say_verdict(const struct report *report)
{
	const struct growth *growth = &report->growth;
	bool fails = growth->change > report->options->fail_above + ROUNDING;
	double percent = 100 * fabs(growth->change), limit = 100 * report->options->fail_above;
	AUTO_FREE char *shares = xasprintf(", from %.1f%% to %.1f%% of the whole",
					   100 * growth->base_share, 100 * growth->share);

	if (growth->is_of_all)
		say("By share, a selection of everything never grows. Narrow it, as with --focus.");
	say("%s: %s %s by %.*f%% in %s%s. The limit is +%g%%.", fails ? "Failed" : "Passed",
	    report->query.measure.type, growth->change < 0 ? "fell" : "grew",
	    fails && percent - limit < 0.1 ? 4 : 1, percent, compare_by_name(growth->by),
	    growth->by == COMPARE_BY_SHARE ? shares : "", limit);
	return fails ? EXIT_REGRESSION : EXIT_OK;
}
