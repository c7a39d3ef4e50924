#include "cli/report/picture.h"

#include <errno.h>
#include <math.h>

#include "analysis/flame/flame_svg.h"
#include "base/file.h"
#include "base/stream.h"
#include "cli/report/report.h"
#include "load/notes.h"
#include "os/output.h"
#include "profile/amount.h"

/* A picture is handed on, so it has no folders. The caller frees it. */
static char *name_files(char *const *paths, size_t count)
{
	const char *first = *path_base(paths[0]) ? path_base(paths[0]) : "folder";

	first = input_name(first);
	return count > 1 ? xasprintf("%s and %zu more", first, count - 1) : xstrdup(first);
}

static char *make_title(const struct options *options)
{
	AUTO_FREE char *ours = name_files(options->operands, options->operand_count);

	if (!options->base_paths.count || options->base_paths.items[0] == options->operands[0])
		return TAKE(ours);
	AUTO_FREE char *base = name_files(options->base_paths.items, options->base_paths.count);

	return xasprintf("%s against %s", ours, base);
}

/* A differential graph has the shape of the new side, so it cannot show what is gone. */
static char *make_subtitle(const struct report *report, const struct flame *flame,
			   struct flame *base)
{
	const struct comparison *comparison = &report->comparison;
	AUTO_FREE char *total = describe_total(&flame->measure, flame_total(flame));

	if (!report->base)
		return TAKE(total);
	AUTO_FREE char *before = describe_total(&base->measure, comparison->base.total);
	double scale = comparison_scale(comparison);

	if (!base->is_elided)
		flame_elide(base, flame, scale);
	struct amount gone = percent_of(flame_total(base),
					round_value(scale * (double)comparison->base.total), false);

	return xasprintf("%s against %s, compared by %s.%s%s%s%s", total, before,
			 compare_by_name(comparison->by), *gone.text ? " " : "", gone.text,
			 *gone.text ? " of the base is in stacks that are gone" : "",
			 report->options->is_elided ? " Only such stacks are shown."
			 : *gone.text		    ? "."
						    : "");
}

static int draw(struct report *report, struct output *output, struct error *err)
{
	const struct options *options = report->options;
	SCOPED(flame_deinit) struct flame flame = { 0 }, base = { 0 };
	double min_share = fmax(options->min_share, SVG_MIN_SHARE);
	struct stream stream = { 0 };
	int rc = report_build_flame(report, min_share, &flame, &base, err);

	if (rc < 0)
		return load_name_untimed_file(&report->loaded, rc, err);
	if (!report_prints_text(report, flame.nodes.count > 1 || flame_total(&flame)))
		return error_set(err, -ERANGE, "there is nothing to draw");
	AUTO_FREE char *title = make_title(options);
	AUTO_FREE char *subtitle = make_subtitle(report, &flame, &base);
	struct svg_options look = { title, subtitle, options->flame.is_inverted, min_share };

	rc = stream_open(&stream, output_fd(output), text_ends_with(options->output, ".gz"), err);
	if (!rc)
		flame_write_svg(options->is_elided ? &base : &flame, &look, stream.file);
	rc = rc ?: stream_close(&stream, err);
	if (rc < 0)
		return error_set(err, rc, "cannot write %s: %s", output_name(options->output),
				 err->text);
	rc = output_commit(output, err);
	if (rc < 0)
		return rc;
	report_say_caveats(report);
	if (!output_is_stdout(options->output))
		say("Wrote %s, as svg: %s%s", options->output, subtitle, report->base ? "" : ".");
	return 0;
}

int picture_write(struct options *options, struct error *err)
{
	SCOPED(report_deinit) struct report report = { .options = options };
	AUTO(output_free) struct output *output = NULL;

	options->view = VIEW_FLAME;
	int rc = output_open(options->output, &output, err) ?: report_prepare(&report, err);

	if (rc < 0)
		return rc;
	return report_check_base(&report, err) < 0 ? fail_usage(options->command, err)
						   : draw(&report, output, err);
}
