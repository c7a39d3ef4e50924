/* What the views that compare have in common. */
#include "term/views.h"

#include <math.h>

/* Such as "1.30 s of cpu in 10.0 s". The caller frees it. */
static char *describe_side(const struct comparison_side *side, enum compare_by by)
{
	AUTO_FREE char *total = describe_total(&side->query->measure, side->total);

	if (by != COMPARE_BY_RATE)
		return TAKE(total);
	return xasprintf("%s in %s", total, amount_of(side->recorded_ns, "ns").text);
}

void print_comparison(const struct comparison *comparison)
{
	static const char *const meanings[] = {
		[COMPARE_BY_SHARE] = "the base is scaled to the same total",
		[COMPARE_BY_AMOUNT] = "the base is not scaled",
		[COMPARE_BY_RATE] = "the base is scaled to the same length of time",
	};
	AUTO_FREE char *ours = describe_side(&comparison->ours, comparison->by);
	AUTO_FREE char *base = describe_side(&comparison->base, comparison->by);
	double before = comparison_scale(comparison) * (double)comparison->base.total;

	terminal_print(NULL, "Total: %s, against %s in the base", ours, base);
	if (comparison->by != COMPARE_BY_SHARE && before != 0)
		printf(": %+.1f%%", 100 * ((double)comparison->ours.total - before) / fabs(before));
	printf("\nCompared by %s: %s.\n", compare_by_name(comparison->by),
	       meanings[comparison->by]);
}

void print_change(const struct comparison *comparison, int64_t change)
{
	struct amount size = amount_of(change, shown_unit(&comparison->ours.query->measure));
	AUTO_FREE char *text =
		comparison->by == COMPARE_BY_SHARE || !change
			? xstrdup(percent_of(change, comparison->ours.total, true).text)
			: xasprintf("%s%s", change > 0 ? "+" : "", size.text);

	/* Red for more, and blue for less, as in differential flame graphs. */
	terminal_print(change > 0 ? STYLE_RED : STYLE_BLUE, "%*s  ", CHANGE_WIDTH, text);
}
