/* The views of `ctprof report`, for people to read. */
#pragma once

#include "analysis/devices.h"
#include "analysis/events.h"
#include "analysis/flame.h"
#include "analysis/heatmap.h"
#include "analysis/overview.h"
#include "analysis/threads.h"
#include "analysis/top.h"
#include "cli/amount.h"
#include "cli/load.h"
#include "cli/terminal.h"

#define CHANGE_NOTE ". A change is from the base's share of its total."

void print_top(const struct terminal *terminal, const struct top *top, size_t max_rows);
void print_threads(const struct terminal *terminal, const struct thread_table *table,
		   size_t max_rows);
void print_events(const struct terminal *terminal, const struct event_list *list, size_t max_rows);
void print_devices(const struct terminal *terminal, const struct device_table *table);
void print_info(const struct terminal *terminal, const struct loaded *loaded,
		const struct overview *overview);

/* Shares are of `whole`. Nodes under `min_share` of the tree, from 0 to 1, are left out. */
void print_flame(const struct terminal *terminal, const struct flame *flame, int64_t whole,
		 double min_share);
void print_heatmap(const struct terminal *terminal, const struct heatmap *map);

/* Red for more, and blue for less, as in differential flame graphs. */
static inline const char *style_of_change(int64_t change)
{
	return change > 0 ? STYLE_RED : STYLE_BLUE;
}
