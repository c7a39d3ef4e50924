/* `ctprof report --view waits`. */
#include "term/waits.h"

#include <errno.h>

#include "cli/report/report.h"
#include "profile/sample_kind.h"
#include "term/terminal.h"

#define MIN_SHARE 0.001

static int choose_waits(struct report *report, struct error *err)
{
	const char *type = waits_default_type(report->profile);
	const struct sample_kind *cpu = &sample_kinds[KIND_CPU];
	const char *given = report->options->sample_type;

	/* Without `cpu` beside it, a bare count may be of another profiler's waits. */
	if (given && sample_kind_of_type(given) == cpu &&
	    profile_find_type(report->profile, cpu->amount_type) >= 0)
		return error_set(err, -EINVAL,
				 "the type %s is of time on a CPU, and has no waits. %s", given,
				 type ? "Leave out --sample-type" : "Record with --off-cpu");
	if (given)
		return 0;
	if (!type)
		return error_set(
			err, -ENOENT,
			"the profile has no waits. Record with --off-cpu, or name the type "
			"that holds them with --sample-type");
	return measure_choose(report->profile, type, MEASURE_WEIGHT, &report->query.measure, err);
}

int show_waits(struct report *report, struct error *err)
{
	SCOPED(waits_deinit) struct wait_table table = { 0 };
	SCOPED(text_list_deinit) text_list lines = { 0 };
	struct wait_limits limits = { report_rows(report),
				      .min_share = report->options->rows ? 0 : MIN_SHARE };
	int rc = choose_waits(report, err)
			 ?: waits_build(report->profile, &report->query, &table, err);

	if (rc < 0)
		return rc;
	if (report_prints_text(report, table.rows.count || table.cpu_ns))
		waits_describe(&table, &limits, &lines);
	else if (report->options->as_json)
		waits_write_json(&table, report_rows(report), stdout);
	vec_for_each(line, &lines)
		terminal_print(NULL, "%s\n", *line);
	return 0;
}
