/* The views of `ctprof report`, for people to read. */
#pragma once

#include "analysis/comparison.h"
#include "analysis/events.h"
#include "analysis/flame/flame.h"
#include "analysis/gpu/devices.h"
#include "analysis/gpu/ranks.h"
#include "analysis/heatmap.h"
#include "analysis/overview.h"
#include "analysis/table/callers.h"
#include "analysis/table/top.h"
#include "analysis/threads.h"
#include "load/load.h"
#include "profile/amount.h"
#include "term/terminal.h"

/* In columns. */
#define CHANGE_WIDTH 10

/* The total, and a blank line. */
void print_title(const struct measure *measure, int64_t total);

/* Ends a table that has more rows, each of them a `what`, than it shows. */
void print_rest(size_t count, size_t shown, const char *what);

/* The lines that head a comparison: both totals, and what a change means. */
void print_comparison(const struct comparison *comparison);

/* A cell of CHANGE_WIDTH and its gap: in points of the total for shares, and else an amount. */
void print_change(const struct comparison *comparison, int64_t change);

/* Here and below, `comparison` is NULL if there is no base. */
void print_top(const struct top *top, const struct comparison *comparison, size_t max_rows);
void print_callers(const struct callers *calls, size_t max_rows);
void print_threads(const struct thread_table *table, size_t max_rows);
void print_events(const struct event_list *list, size_t max_rows);
void print_devices(const struct device_table *table);
void print_ranks(const struct rank_table *table, size_t max_rows);
void print_info(const struct loaded *loaded, const struct overview *overview);

/* Nodes under `min_share` of the tree, from 0 to 1, are left out. */
void print_flame(const struct flame *flame, const struct comparison *comparison, double min_share);
void print_heatmap(const struct heatmap *map);
