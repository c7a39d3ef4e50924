/* The sub-second heat map: a column for each second from the profile's start, cut into rows. */
#pragma once

#include "analysis/query.h"

#define HEATMAP_DEFAULT_ROWS 50
#define HEATMAP_MAX_ROWS 10000

/* All zeros is an empty one. */
struct heatmap {
	size_t columns, rows;
	int64_t *cells; /* in the order of time */
	int64_t max, total;
	struct measure measure;
};

/* It spans the whole profile whatever the filter, so maps of one profile line up. */
int heatmap_build(const struct profile *profile, const struct view_query *query, size_t rows,
		  struct heatmap *map, struct error *err);

/* A part of the timeline, in columns of any length. */
struct heatmap_grid {
	uint64_t start_ns, column_ns;
	size_t columns, rows;
};

int heatmap_check_grid(const struct heatmap_grid *grid, size_t max_cells, struct error *err);

/* Cells count in the order of time. */
uint64_t heatmap_cell_start(const struct heatmap_grid *grid, size_t cell);

/* For what is too long, or too short, for a column a second. Samples off the grid are left out. */
int heatmap_build_on(const struct profile *profile, const struct view_query *query,
		     const struct heatmap_grid *grid, struct heatmap *map, struct error *err);
void heatmap_deinit(struct heatmap *map);

/* FlameScope's {rows, columns, values, maxvalue}, in which a column's last part comes first. */
void heatmap_write_json(const struct heatmap *map, FILE *to);
