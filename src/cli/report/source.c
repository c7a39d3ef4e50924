/* `ctprof report --view source`. */
#include "term/source.h"

#include "cli/report/report.h"

int show_source(struct report *report, struct error *err)
{
	struct options *options = report->options;
	SCOPED(annotation_deinit) struct annotation annotation = { 0 };
	struct source_folders folders = { (const char *const *)options->source_paths.items,
					  options->source_paths.count };
	int rc = source_folders_check(&folders, err)
			 ?: annotation_build(report->profile, &report->query, report->function.name,
					     report->function.file, &annotation, err);

	if (!rc && options->shows_instructions) {
		rc = annotation_add_instructions(&annotation, &options->load.symbols.sources, err);
		symbols_say_server_problem(&options->load.symbols);
	}
	if (rc < 0)
		return rc;
	annotation_add_source(&annotation, &folders);
	if (report_prints_text(report, annotation.lines.count || annotation.profile_total))
		print_annotation(&annotation);
	else if (options->as_json)
		annotation_write_json(&annotation, stdout);
	return 0;
}
