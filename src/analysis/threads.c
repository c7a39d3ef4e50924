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

/* One of those who had an id. */
struct holder {
	int64_t id, host, pid, comm;
	bool is_sure;
};

typedef VEC(struct holder) holder_list;

static int order_ids(const struct holder *a, const struct holder *b)
{
	return ORDER(a->id, b->id) ?: ORDER(a->host, b->host);
}

static int order_holders(const struct holder *a, const struct holder *b)
{
	return order_ids(a, b) ?: ORDER(a->pid, b->pid) ?: ORDER(a->comm, b->comm);
}

static int sure_first(const void *left, const void *right)
{
	const struct holder *a = left, *b = right;

	return order_holders(a, b) ?: ORDER(b->is_sure, a->is_sure);
}

/* Those with several holders, all of which are sure. */
static void list_reused(holder_list *holders, vec_u64 *ids)
{
	size_t count = 0;
	bool are_sure = true;

	vec_sort(holders, sure_first);
	vec_for_each(at, holders) {
		if (!count || order_holders(at - 1, at)) {
			count++;
			are_sure &= at->is_sure;
		}
		if (at + 1 < holders->items + holders->count && !order_ids(at, at + 1))
			continue;
		if (count > 1 && are_sure && at->id != NO_ID)
			vec_push(ids, at->id);
		count = 0;
		are_sure = true;
	}
}

void threads_find_reused_ids(const struct profile *profile, vec_u64 *pids, vec_u64 *tids)
{
	AUTO_FREE struct task *tasks = profile_tasks(profile);
	AUTO_VEC holder_list processes = { 0 }, threads = { 0 };

	for (uint32_t id = 1; id <= pool_count(&profile->label_sets); id++) {
		const struct task *task = &tasks[id];
		/* perf script gives each thread's name as that of its process. */
		bool is_sure =
			task->tid == task->pid || task->tid == NO_ID || task->comm != task->thread;

		if (!task->comm && task->pid == NO_ID)
			continue;
		vec_push(&processes,
			 (struct holder){ task->pid, task->host, task->pid, task->comm, is_sure });
		vec_push(&threads,
			 (struct holder){ task->tid, task->host, task->pid, task->comm, true });
	}
	list_reused(&processes, pids);
	list_reused(&threads, tids);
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
