#include "analysis/threads.h"

static int heaviest_first(const void *left, const void *right)
{
	const struct thread_row *a = left, *b = right;
	int order = ORDER(b->value, a->value) ?: ORDER(a->pid, b->pid);

	return order ?: ORDER(a->tid, b->tid) ?: strcmp(a->name, b->name) ?: strcmp(a->host, b->host);
}

int threads_build(const struct profile *profile, const struct view_query *query,
		  struct thread_table *table, struct error *err)
{
	AUTO_FREE uint32_t *row_of = xcalloc(pool_count(&profile->label_sets) + 1, sizeof(*row_of));
	SCOPED(pool_deinit) struct pool keys = { 0 };
	SCOPED(matcher_deinit) struct matcher matcher;
	int rc = matcher_init(&matcher, profile, &query->filter, err);

	if (rc < 0)
		return rc;
	table->measure = query->measure;
	table->unsampled = profile_unsampled(profile);
	vec_for_each(sample, &profile->samples) {
		const struct task *task = &matcher.tasks[sample->labels];
		int64_t value = matcher_value(&matcher, &query->measure, sample);
		int64_t key[] = { task->pid, task->tid, task->comm, task->thread, task->host };
		uint32_t *number = &row_of[sample->labels];

		if (!value)
			continue;
		*number = *number ?: pool_intern(&keys, key, sizeof(key));
		if (*number > table->rows.count)
			vec_push(&table->rows,
				 (struct thread_row){ task->pid, task->tid,
						      profile_text(profile, task->comm),
						      profile_text(profile, task->thread),
						      .host = profile_text(profile, task->host) });
		struct thread_row *row = &table->rows.items[*number - 1];

		row->value = value_sum(row->value, value);
		table->total = value_sum(table->total, value);
		table->has_several_hosts |= row->host != table->rows.items->host;
	}
	vec_sort(&table->rows, heaviest_first);
	return 0;
}

void threads_deinit(struct thread_table *table)
{
	vec_free(&table->rows);
}

void threads_write_json(const struct thread_table *table, size_t max_rows, FILE *to)
{
	SCOPED(json_deinit) struct json json;

	json_init(&json, to, false);
	json_begin_object(&json, NULL);
	measure_write_json(&table->measure, table->total, &json);
	unsampled_write_json(table->unsampled, &json);
	json_begin_array(&json, "threads");
	for (size_t i = 0; i < table->rows.count && i < max_rows; i++) {
		const struct thread_row *row = &table->rows.items[i];

		json_begin_object(&json, NULL);
		task_id_write_json("pid", row->pid, &json);
		task_id_write_json("tid", row->tid, &json);
		json_text(&json, "comm", *row->comm ? row->comm : NULL);
		json_text(&json, "name", *row->name ? row->name : NULL);
		if (table->has_several_hosts)
			json_text(&json, "host", *row->host ? row->host : NULL);
		json_integer(&json, "value", row->value);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_end_object(&json);
}
