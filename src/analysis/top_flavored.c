/* The top table from a flame tree, for flavors that rename and drop frames. */
#include "analysis/top.h"

struct name_tally {
	uint32_t row;	     /* from 1 */
	uint32_t open_calls; /* on the path at hand, so that recursion counts once */
};

struct tree_counter {
	const struct flame *flame;
	struct top *top;
	struct name_tally *by_name;
};

static struct name_tally *tally_for(const struct tree_counter *counter, uint32_t node)
{
	return &counter->by_name[flame_frame(counter->flame, node)->name];
}

static void enter_node(struct tree_counter *counter, uint32_t id)
{
	const struct flame *flame = counter->flame;
	struct name_tally *tally = tally_for(counter, id);
	struct top *top = counter->top;

	if (!tally->row) {
		uint32_t text = pool_intern_text(
			&top->frames.texts,
			frame_table_text(&flame->frames, flame_frame(flame, id)->name));

		vec_push(&top->rows,
			 (struct top_row){ .text = frame_table_text(&top->frames, text) });
		tally->row = top->rows.count;
	}
	struct top_row *row = &top->rows.items[tally->row - 1];

	row->self = value_sum(row->self, flame->nodes.items[id].self);
	if (!tally->open_calls++)
		row->total = value_sum(row->total, flame->nodes.items[id].total);
}

/* Returns the next node to enter, or 0. */
static uint32_t leave_leaf(struct tree_counter *counter, uint32_t id)
{
	const struct flame_node *nodes = counter->flame->nodes.items;

	for (; id; id = nodes[id].parent) {
		tally_for(counter, id)->open_calls--;
		if (nodes[id].next_sibling)
			return nodes[id].next_sibling;
	}
	return 0;
}

int top_build_flavored(const struct profile *profile, const struct view_query *query,
		       const struct flame_options *options, struct top *top, struct error *err)
{
	struct flame_options upright = { options->flavor,
					 .by_package_name = options->by_package_name,
					 .omits_processes = !options->by_package_name };

	if (upright.flavor == FLAVOR_STANDARD && !upright.by_package_name)
		return top_build(profile, query, top, err);
	SCOPED(flame_deinit) struct flame flame = { 0 };
	int rc = flame_build(profile, query, &upright, &flame, err);

	if (rc < 0)
		return rc;
	AUTO_FREE struct name_tally *by_name =
		xcalloc(pool_count(&flame.frames.texts) + 1, sizeof(*by_name));
	struct tree_counter counter = { &flame, top, by_name };

	*top = (struct top){ .total = flame_total(&flame),
			     .measure = query->measure,
			     .unsampled = profile_unsampled(profile) };
	for (uint32_t id = flame.nodes.items->first_child; id;
	     id = flame.nodes.items[id].first_child ?: leave_leaf(&counter, id))
		enter_node(&counter, id);
	top_sort(top);
	return 0;
}
