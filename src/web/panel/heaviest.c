#include "web/panel/heaviest.h"

#include "analysis/table/top.h"
#include "analysis/tally.h"
#include "analysis/wait/waits.h"
#include "profile/wait_names.h"

void function_list_deinit(function_list *list)
{
	vec_for_each(function, list) {
		free(function->name);
		free(function->file);
	}
	vec_free(list);
}

bool is_time_of_waiting(const char *type)
{
	static const char *const others[] = { "runnable", "wakeup", WALL_TYPE, "delay" };

	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		if (!strcmp(type, others[i]))
			return true;
	return waits_suit_type(type);
}

static void add(function_list *list, size_t max, const char *name, const char *file)
{
	vec_for_each(known, list)
		if (!strcmp(known->name, name) && !strcmp(known->file, file))
			return;
	if (*name && list->count < max)
		vec_push(list, (struct named_function){ xstrdup(name), xstrdup(file) });
}

/* Each wait's function comes with that of its main waker. */
static int add_waiting(const struct profile *profile, const struct view_query *query, size_t max,
		       function_list *list, struct error *err)
{
	SCOPED(waits_deinit) struct wait_table table = { 0 };
	int rc = waits_build(profile, query, &table, err);

	vec_for_each(row, &table.rows) {
		add(list, max, row->function, row->file);
		if (row->wakers.count && !strcmp(query->measure.type, "wakeup"))
			add(list, max, row->wakers.items->function, row->wakers.items->file);
	}
	return rc;
}

static int by_total(const void *left, const void *right)
{
	const struct top_row *a = left, *b = right;

	return ORDER(b->total, a->total) ?: ORDER(b->self, a->self) ?: strcmp(a->text, b->text);
}

int list_heaviest(const struct profile *profile, const struct view_query *query, size_t max,
		  function_list *list, struct error *err)
{
	SCOPED(top_deinit) struct top top = { 0 };
	AUTO_VEC VEC(struct top_row) widest = { 0 };
	int rc = is_time_of_waiting(query->measure.type)
			 ? add_waiting(profile, query, max, list, err)
			 : 0;

	if (rc < 0 || list->count == max)
		return rc;
	rc = top_build(profile, query, &top, err);
	vec_for_each(row, &top.rows)
		vec_push(&widest, *row);
	vec_sort(&widest, by_total);
	for (size_t i = 0; i < widest.count && list->count < max; i++) {
		if (top.rows.items[i].self)
			add(list, max, top.rows.items[i].text, top.rows.items[i].file);
		add(list, max, widest.items[i].text, widest.items[i].file);
	}
	return rc;
}

int list_own_heaviest(const struct profile *profile, const struct view_query *query, size_t max,
		      function_list *list, struct error *err)
{
	SCOPED(wait_finder_deinit) struct wait_finder finder = { .code.profile = profile };
	SCOPED(stack_sums_deinit) struct stack_sums sums = { 0 };
	SCOPED(tally_deinit) struct tally functions = { 0 };
	int rc = stack_sums_build(profile, query, &sums, err);

	if (rc < 0 || !sums.stacks.count)
		return rc;
	for (size_t i = 0; i < sums.stacks.count; i++) {
		const struct weighted_stack *entry = &sums.stacks.items[i];
		struct wait_site site = wait_site_find(&finder, entry->stack);

		if (site.file)
			tally_add(&functions, (struct tally_row){ site.function, site.file,
								  .time_ns = entry->weight });
	}
	tally_sort(&functions);
	for (size_t i = 0; i < functions.rows.count && list->count < max; i++)
		add(list, max, pool_text(&finder.code.texts, functions.rows.items[i].key),
		    pool_text(&finder.code.texts, functions.rows.items[i].part));
	return rc;
}
