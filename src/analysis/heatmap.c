#include "analysis/heatmap.h"

#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"

#define MAX_CELLS 50000000

/* A sample at the very end, on a whole second, needs a column more. */
static uint64_t count_columns(const struct profile *profile, const struct timeline *timeline)
{
	uint64_t span_ns = timeline_offset(timeline, timeline->end_ns);
	bool needs_more =
		span_ns % NS_PER_S || !span_ns || timeline_ends_on_sample(timeline, profile);

	return span_ns / NS_PER_S + needs_more;
}

static void fill(const struct matcher *matcher, const struct measure *measure,
		 const struct heatmap_grid *grid, struct heatmap *map)
{
	size_t count = grid->columns * grid->rows;

	*map = (struct heatmap){ grid->columns, grid->rows, xcalloc(count, sizeof(int64_t)),
				 .measure = *measure };
	vec_for_each(sample, &matcher->profile->samples) {
		if (!matcher_takes(matcher, sample))
			continue;
		/* V8 may take a sample just before the start of its trace. */
		bool is_early = (int64_t)sample->time_ns < matcher->timeline.start_ns;
		uint64_t offset =
			is_early ? 0 : timeline_offset(&matcher->timeline, sample->time_ns);
		uint64_t column = (offset - grid->start_ns) / grid->column_ns;
		uint64_t within = (offset - grid->start_ns) % grid->column_ns;

		if (offset < grid->start_ns || column >= grid->columns)
			continue;
		int64_t *cell =
			&map->cells[column * grid->rows + within * grid->rows / grid->column_ns];

		*cell = value_sum(*cell, measure_of(measure, matcher->profile, sample));
	}
	for (size_t i = 0; i < count; i++) {
		map->max = map->cells[i] > map->max ? map->cells[i] : map->max;
		map->total = value_sum(map->total, map->cells[i]);
	}
}

int heatmap_build(const struct profile *profile, const struct view_query *query, size_t rows,
		  struct heatmap *map, struct error *err)
{
	SCOPED(matcher_deinit) struct matcher matcher;
	int rc = matcher_init(&matcher, profile, &query->filter, err);

	rc = rc ?: timeline_require(&matcher.timeline, "a heat map", err);
	if (rc < 0)
		return rc;
	uint64_t columns = count_columns(profile, &matcher.timeline);

	if (columns > MAX_CELLS / rows)
		return error_set(
			err, -EFBIG,
			"the profile spans %" PRIu64 " seconds, which is over the limit of %d "
			"cells. Lower --rows, or cut a part out with `ctprof convert`. Files "
			"with different clocks have no common heat map",
			columns, MAX_CELLS);
	fill(&matcher, &query->measure, &(struct heatmap_grid){ 0, NS_PER_S, columns, rows }, map);
	return 0;
}

int heatmap_build_on(const struct profile *profile, const struct view_query *query,
		     const struct heatmap_grid *grid, struct heatmap *map, struct error *err)
{
	SCOPED(matcher_deinit) struct matcher matcher;
	int rc = matcher_init(&matcher, profile, &query->filter, err);

	rc = rc ?: timeline_require(&matcher.timeline, "a heat map", err);
	if (rc < 0)
		return rc;
	if (!grid->rows || !grid->column_ns || grid->columns > MAX_CELLS / grid->rows ||
	    grid->column_ns > UINT64_MAX / grid->rows)
		return error_set(err, -EINVAL, "the heat map's grid is empty, or too large");
	fill(&matcher, &query->measure, grid, map);
	return 0;
}

void heatmap_deinit(struct heatmap *map)
{
	free(map->cells);
}

void heatmap_write_json(const struct heatmap *map, FILE *to)
{
	SCOPED(json_deinit) struct json json;

	json_init(&json, to, false);
	json_begin_object(&json, NULL);
	json_begin_array(&json, "rows");
	for (size_t row = map->rows; row-- > 0;)
		json_number(&json, NULL, 1000.0 * (double)row / (double)map->rows);
	json_end_array(&json);
	json_begin_array(&json, "columns");
	for (size_t column = 0; column < map->columns; column++)
		json_integer(&json, NULL, (int64_t)column);
	json_end_array(&json);
	json_begin_array(&json, "values");
	for (size_t column = 0; column < map->columns; column++) {
		json_begin_array(&json, NULL);
		for (size_t row = map->rows; row-- > 0;)
			json_integer(&json, NULL, map->cells[column * map->rows + row]);
		json_end_array(&json);
	}
	json_end_array(&json);
	json_integer(&json, "maxvalue", map->max);
	json_end_object(&json);
}
