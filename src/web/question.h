/* A request's parameters. docs/viewer.md lists them. */
#pragma once

#include "analysis/comparison.h"
#include "analysis/heatmap.h"
#include "http/message.h"
#include "web/excerpt.h"
#include "web/selection.h"

enum graph {
	COMPARE_NOTHING,
	COMPARE_DIFFERENTIAL,
	COMPARE_ELIDED,
};

/* All zeros is an empty one. It points into the request. */
struct question {
	const struct subject *subject, *base;
	struct view_query query;
	struct view_query base_query; /* it shares the lists of `query` */
	enum graph comparison;
	enum compare_by compare_by;

	struct flame_options flame;
	struct excerpt_options excerpt;
	struct heatmap_grid grid;
	size_t limit; /* of a table's rows */
	struct selection_options selection;
};

/* The error starts with the name of the parameter that is wrong. */
int question_parse(const struct subjects *subjects, struct name_book *names,
		   const struct http_request *request, struct question *question,
		   struct error *err);
void question_deinit(struct question *question);
