#include "web/answers.h"

#include "analysis/align.h"
#include "analysis/flame/flame_svg.h"
#include "analysis/table/top.h"
#include "analysis/threads.h"
#include "format/pprof.h"

/* With negative values, a node with a small total may have wide ones under it. */
static bool has_no_negative_values(const struct profile *profile)
{
	vec_for_each(value, &profile->values)
		if (*value < 0)
			return false;
	return true;
}

/* An inverted tree is huge, and quicker to build without what no one will look at. */
static struct flame_options shape_for(const struct view_request *request)
{
	struct flame_options shape = request->flame;

	if (shape.is_inverted && !request->comparison && !request->excerpt.zoom &&
	    !request->excerpt.search.marks && has_no_negative_values(request->dataset->profile))
		shape.min_share = 1.0 / request->excerpt.pixels;
	return shape;
}

/* What the base's values are multiplied by. The page compares nothing if a side is empty. */
static int find_scale(const struct view_request *request, int64_t total, int64_t base_total,
		      double *scale, struct error *err)
{
	struct comparison comparison = {
		comparison_side_of(request->dataset->profile, &request->query, total),
		comparison_side_of(request->base->profile, &request->base_query, base_total),
		request->compare_by,
	};
	int rc = total && base_total ? comparison_check(&comparison, err) : 0;

	*scale = !rc && total && base_total ? comparison_scale(&comparison) : 0;
	return rc;
}

/* The tree to draw, and what the two sides weighed before they were compared. */
struct graph_sides {
	struct flame flame, base;
	const struct flame *drawn;
	int64_t base_total;
};

static void graph_sides_deinit(struct graph_sides *sides)
{
	flame_deinit(&sides->flame);
	flame_deinit(&sides->base);
}

static int build_graph(const struct view_request *request, const struct flame_options *shape,
		       struct graph_sides *sides, struct error *err)
{
	struct flame *flame = &sides->flame, *base = &sides->base;
	double scale = 0;
	int rc = flame_build(request->dataset->profile, &request->query, shape, flame, err);

	if (!rc && request->comparison)
		rc = flame_build(request->base->profile, &request->base_query, shape, base, err);
	if (!rc && request->comparison)
		rc = find_scale(request, flame_total(flame), flame_total(base), &scale, err);
	if (rc < 0)
		return rc;
	sides->base_total = flame_total(base);
	if (request->comparison == COMPARE_DIFFERENTIAL)
		flame_differentiate(flame, base, scale);
	/* The page shows what is gone in the base's own amounts. */
	if (request->comparison == COMPARE_ELIDED)
		flame_elide(base, flame, 1);
	sides->drawn = base->is_elided ? base : flame;
	return 0;
}

int answer_flame(const struct view_request *request, FILE *to, struct error *err)
{
	SCOPED(graph_sides_deinit) struct graph_sides sides = { 0 };
	struct flame_options shape = shape_for(request);
	int rc = build_graph(request, &shape, &sides, err);

	if (rc < 0)
		return rc;
	SCOPED(json_deinit) struct json json;

	json_init(&json, to, false);
	json_begin_object(&json, NULL);
	measure_write_json(&sides.flame.measure, flame_total(&sides.flame), &json);
	if (request->comparison)
		json_integer(&json, "base_total", sides.base_total);
	excerpt_write_json(sides.base.is_elided ? request->base : request->dataset, sides.drawn,
			   &request->excerpt, &json);
	json_end_object(&json);
	return 0;
}

int answer_svg(const struct view_request *request, FILE *to, struct error *err)
{
	SCOPED(graph_sides_deinit) struct graph_sides sides = { 0 };
	struct svg_options look = { request->dataset->title, request->subtitle,
				    .is_inverted = request->flame.is_inverted };
	int rc = build_graph(request, &request->flame, &sides, err);

	if (!rc)
		flame_write_svg(sides.drawn, &look, to);
	return rc;
}

static int build_table(const struct view_request *request, const struct dataset *dataset,
		       const struct view_query *query, struct top *top, struct error *err)
{
	struct grouping grouping = grouping_of(request->group ?: "function");

	if (grouping.by != BY_FUNCTION)
		return top_build_by(dataset->profile, query, &grouping, top, err);
	return top_build_flavored(dataset->profile, query, &request->flame, top, err);
}

/*
 * Gives an inverted tree the weights that a table counts. Its stacks end just under the root, and
 * start at the leaves, with the name of their process if they have one.
 */
static void weigh_as_upright(struct flame *flame, bool has_processes)
{
	for (uint32_t id = 1; id < flame->nodes.count; id++) {
		struct flame_node *node = &flame->nodes.items[id];

		if (has_processes && !node->first_child && !flame_frame(flame, id)->libtype)
			node->total = 0;
		node->self = node->parent ? 0 : node->total;
	}
}

/* The functions of the elided graph, in the base's amounts and out of its total. */
static int answer_elided_top(const struct view_request *request, FILE *to, struct error *err)
{
	const struct flame_options *shape = &request->flame;
	SCOPED(flame_deinit) struct flame flame = { 0 }, gone = { 0 };
	SCOPED(top_deinit) struct top top = { 0 };
	int rc = flame_build(request->dataset->profile, &request->query, shape, &flame, err)
			 ?: flame_build(request->base->profile, &request->base_query, shape, &gone,
					err);

	if (rc < 0)
		return rc;
	int64_t base_total = flame_total(&gone);
	bool has_processes = !shape->omits_processes && !shape->by_package_name &&
			     shape->flavor != FLAVOR_NODEJS_PACKAGE &&
			     profile_names_processes(request->base->profile);

	flame_elide(&gone, &flame, 1);
	if (shape->is_inverted)
		weigh_as_upright(&gone, has_processes);
	top_from_flame(&gone, has_processes && !shape->is_inverted, &top);
	vec_keep(row, &top.rows, flame_total(&flame) && (row->self || row->total));
	vec_for_each(row, &top.rows)
		row->caller = shape->is_inverted ? NULL : row->caller;
	top.measure = request->base_query.measure;
	top.total = base_total;
	top.writes_all_files = true;
	top_write_json(&top, request->limit, to);
	return 0;
}

int answer_top(const struct view_request *request, FILE *to, struct error *err)
{
	if (request->comparison == COMPARE_ELIDED)
		return answer_elided_top(request, to, err);
	SCOPED(top_deinit) struct top top = { 0 }, base = { 0 };
	double scale = 0;
	int rc = build_table(request, request->dataset, &request->query, &top, err);

	if (!rc && request->comparison)
		rc = build_table(request, request->base, &request->base_query, &base, err);
	if (!rc && request->comparison)
		rc = find_scale(request, top.total, base.total, &scale, err);
	if (rc < 0)
		return rc;
	if (request->comparison)
		top_compare(&top, &base, scale);
	top.writes_all_files = true;
	top_write_json(&top, request->limit, to);
	return 0;
}

int answer_threads(const struct view_request *request, FILE *to, struct error *err)
{
	SCOPED(threads_deinit) struct thread_table table = { 0 };
	int rc = threads_build(request->dataset->profile, &request->query, &table, err);

	if (!rc)
		threads_write_json(&table, request->limit, to);
	return rc;
}

static void write_values(const char *key, const int64_t *values, size_t count, struct json *json)
{
	json_begin_array(json, key);
	for (size_t i = 0; i < count; i++)
		json_integer(json, NULL, values[i]);
	json_end_array(json);
}

int answer_heatmap(const struct view_request *request, FILE *to, struct error *err)
{
	const struct dataset *dataset = request->dataset;
	SCOPED(heatmap_deinit) struct heatmap map = { 0 };
	AUTO_FREE int64_t *windows = NULL;
	int rc = heatmap_build_on(dataset->profile, &request->query, &request->grid, &map, err);

	if (!rc && dataset->windows.count)
		rc = dataset_weigh_windows(dataset, &request->query, &windows, err);
	if (rc < 0)
		return rc;
	SCOPED(json_deinit) struct json json;

	json_init(&json, to, false);
	json_begin_object(&json, NULL);
	write_values("cells", map.cells, map.columns * map.rows, &json);
	write_values("windows", windows, windows ? dataset->windows.count : 0, &json);
	json_end_object(&json);
	return 0;
}

int answer_busy(const struct view_request *request, FILE *to, struct error *err)
{
	return lanes_write_json(&request->dataset->lanes, &request->grid, to, err);
}

int answer_pprof(const struct view_request *request, FILE *to, struct error *err)
{
	AUTO(profile_free) struct profile *part = NULL;
	AUTO_FREE char *bytes = NULL;
	size_t size = 0;
	int rc = selection_copy(request->dataset, &request->query.filter, &request->selection,
				&part, err);

	rc = rc ?: pprof_encode(part, &bytes, &size, err);
	if (!rc)
		fwrite(bytes, 1, size, to);
	return rc;
}
