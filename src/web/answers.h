/* The views that the page asks for, from the code behind `ctprof report`. */
#pragma once

#include "web/request.h"

/* These write JSON, whose shapes are in assets/types.d.ts. */
int answer_flame(const struct view_request *request, FILE *to, struct error *err);
int answer_top(const struct view_request *request, FILE *to, struct error *err);
int answer_threads(const struct view_request *request, FILE *to, struct error *err);
int answer_heatmap(const struct view_request *request, FILE *to, struct error *err);

/* The whole flame graph, whatever the zoom. */
int answer_svg(const struct view_request *request, FILE *to, struct error *err);

/* The selection, as gzipped pprof. */
int answer_busy(const struct view_request *request, FILE *to, struct error *err);
int answer_pprof(const struct view_request *request, FILE *to, struct error *err);
