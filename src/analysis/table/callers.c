#include "analysis/table/callers.h"

static int build_related(const struct profile *profile, const struct view_query *query,
			 const struct function_match *function, enum relation relation,
			 struct top *top, struct error *err)
{
	struct grouping grouping = { .relation = relation, .function = function };

	return top_build_by(profile, query, &grouping, top, err);
}

static void rank_by_total(struct top *top)
{
	vec_for_each(row, &top->rows)
		row->self = row->total;
	top_arrange(top);
}

int callers_build(const struct profile *profile, const struct view_query *query,
		  const struct function_match *function, struct callers *result, struct error *err)
{
	SCOPED(top_deinit) struct top itself = { 0 };

	*result = (struct callers){ .function = function };
	int rc = build_related(profile, query, function, RELATION_ITSELF, &itself, err);

	rc = rc ?: build_related(profile, query, function, RELATION_CALLER, &result->callers, err);
	rc = rc ?: build_related(profile, query, function, RELATION_CALLEE, &result->callees, err);
	if (itself.rows.count) {
		result->self = itself.rows.items->namesakes.self;
		result->total = itself.rows.items->namesakes.total;
	}
	rank_by_total(&result->callers);
	rank_by_total(&result->callees);
	return rc;
}

void callers_deinit(struct callers *result)
{
	top_deinit(&result->callers);
	top_deinit(&result->callees);
}

static void write_calls(const char *key, const struct top *top, size_t max_rows, struct json *json)
{
	json_begin_array(json, key);
	for (size_t i = 0; i < top->rows.count && i < max_rows; i++) {
		json_begin_object(json, NULL);
		top_write_identity(top, &top->rows.items[i], json);
		json_integer(json, "value", top->rows.items[i].total);
		json_end_object(json);
	}
	json_end_array(json);
}

void callers_write_json(const struct callers *result, size_t max_rows, FILE *to)
{
	SCOPED(json_deinit) struct json json;

	json_init(&json, to, false);
	json_begin_object(&json, NULL);
	json_text(&json, "function", result->function->name);
	if (result->function->file && *result->function->file)
		json_text(&json, "file", result->function->file);
	measure_write_json(&result->callers.measure, result->total, &json);
	json_integer(&json, "self", result->self);
	json_integer(&json, "selection_total", result->callers.total);
	write_calls("callers", &result->callers, max_rows, &json);
	write_calls("callees", &result->callees, max_rows, &json);
	json_end_object(&json);
}
