#include "analysis/wait/waits.h"

/* A pool may have thousands of threads, each with a name of its own. */
#define MAX_NAMES 16

static const char *const state_names[WAIT_STATE_COUNT] = {
	[WAIT_BLOCKED] = "blocked",
	[WAIT_RUNNABLE] = "runnable",
	[WAIT_ASLEEP] = "asleep",
};

static void write_names(const char *const *names, size_t count, struct json *json)
{
	json_begin_array(json, "thread_names");
	for (size_t i = 0; i < count && i < MAX_NAMES; i++)
		json_text(json, NULL, names[i]);
	json_end_array(json);
}

static void write_waker(const struct waker *waker, struct json *json)
{
	json_begin_object(json, NULL);
	json_text(json, "function", waker->function);
	json_text(json, "in", waker->in);
	json_text(json, "file", waker->file);
	json_integer(json, "line", waker->line);
	json_text(json, "thread", waker->threads.count ? *waker->threads.items : "");
	write_names(waker->threads.items, waker->threads.count, json);
	json_bool(json, "is_woken", waker->threads.count);
	json_integer(json, "value", waker->value);
	json_end_object(json);
}

static void write_row(const struct wait_table *table, const struct wait_row *row, struct json *json)
{
	json_begin_object(json, NULL);
	json_text(json, "function", row->function);
	json_text(json, "in", row->in);
	json_integer(json, "value", row->value);
	json_integer(json, "threads", (int64_t)row->threads);
	json_text(json, "state", state_names[row->state]);
	json_text(json, "call", row->call);
	json_text(json, "system_call", row->system_call);
	json_text(json, "file", row->file);
	json_integer(json, "line", row->lines.count ? *row->lines.items : 0);
	json_begin_array(json, "lines");
	vec_for_each(line, &row->lines)
		json_integer(json, NULL, *line);
	json_end_array(json);
	write_names(row->names.items, row->names.count, json);
	if (table->has_wakers) {
		json_begin_array(json, "wakers");
		vec_for_each(waker, &row->wakers)
			write_waker(waker, json);
		json_end_array(json);
	}
	json_end_object(json);
}

void waits_write_json(const struct wait_table *table, size_t max_rows, FILE *to)
{
	SCOPED(json_deinit) struct json json;
	size_t written[WAIT_STATE_COUNT] = { 0 };

	json_init(&json, to, false);
	json_begin_object(&json, NULL);
	measure_write_json(&table->measure, waits_total(table), &json);
	for (enum wait_state state = 0; state < WAIT_STATE_COUNT; state++)
		json_integer(&json, state_names[state], table->totals[state]);
	if (table->has_wall_time)
		json_integer(&json, "cpu", table->cpu_ns);
	json_integer(&json, "threads", (int64_t)table->threads);
	json_integer(&json, "asleep_threads", (int64_t)table->asleep_threads);
	json_begin_array(&json, "waits");
	vec_for_each(row, &table->rows)
		if (written[row->state]++ < max_rows)
			write_row(table, row, &json);
	json_end_array(&json);
	json_end_object(&json);
}
