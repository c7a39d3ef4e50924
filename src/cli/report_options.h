/* The command line of `ctprof report`. */
#pragma once

#include "analysis/comparison.h"
#include "analysis/events.h"
#include "analysis/flame.h"
#include "cli/load_options.h"

enum view {
	VIEW_TOP,
	VIEW_FLAME,
	VIEW_HEATMAP,
	VIEW_EVENTS,
	VIEW_THREADS,
	VIEW_DEVICES,
	VIEW_INFO,
};

static inline bool view_has_measure(enum view view)
{
	return view != VIEW_EVENTS && view != VIEW_DEVICES && view != VIEW_INFO;
}

struct report_options {
	char *const *paths;
	size_t path_count;
	struct load_options load;
	enum view view;
	bool wants_help, as_json;
	const char *sample_type;
	size_t rows; /* 0 for the view's default */

	struct flame_options flame;
	double min_share; /* negative for the default */
	enum event_order order;

	VEC(char *) base_paths;
	struct time_range base_range;
	struct when base_when;
	enum compare_by compare_by;
	bool has_compare_by, is_elided;
};

extern const char report_help[];

/* Fills options that are all zeros. Fails for wrong usage. */
int report_options_parse(int argc, char **argv, struct report_options *options, struct error *err);
void report_options_deinit(struct report_options *options);
