#include "analysis/top.h"

#include "profile/libtype.h"

struct tally {
	int64_t self, total;
	uint32_t name;
	uint32_t open_calls; /* on the way to the stack at hand, so that recursion counts once */
	bool is_seen;
};

/* A stack that has samples, or a node of a flame tree. */
struct branch {
	int64_t self, total;
	uint32_t first_child, next_sibling;
	bool is_used;
};

struct counter {
	struct frame_table *frames;
	const struct flame_node *nodes; /* NULL if the branches are the profile's stacks */
	VEC(struct tally) by_text;
};

static int heaviest_first(const void *left, const void *right)
{
	const struct top_row *a = left, *b = right;

	return ORDER(b->self, a->self) ?: ORDER(b->total, a->total) ?: strcmp(a->text, b->text);
}

static struct branch *build_branches(const struct profile *profile, const struct stack_sums *sums)
{
	struct branch *branches = xcalloc(profile->stacks.count + 1, sizeof(*branches));

	vec_for_each(entry, &sums->stacks) {
		branches[entry->stack].self = value_sum(branches[entry->stack].self, entry->weight);
		branches[entry->stack].is_used = true;
	}
	/* A stack comes after its caller. */
	for (uint32_t id = profile->stacks.count; id; id--) {
		struct branch *branch = &branches[id];
		struct branch *caller = &branches[profile_stack(profile, id).caller];

		if (!branch->is_used)
			continue;
		branch->total = value_sum(branch->total, branch->self);
		caller->total = value_sum(caller->total, branch->total);
		caller->is_used = true;
		branch->next_sibling = caller->first_child;
		caller->first_child = id;
	}
	return branches;
}

static struct tally *tally_of(struct counter *counter, uint32_t frame)
{
	return vec_slot(&counter->by_text, frame_table_get(counter->frames, frame)->name);
}

static struct stack_node node_at(const struct counter *counter, uint32_t id)
{
	return counter->nodes ? (struct stack_node){ .caller = counter->nodes[id].parent }
			      : profile_stack(counter->frames->profile, id);
}

static struct frame_list frames_at(const struct counter *counter, uint32_t id)
{
	return counter->nodes
		       ? (struct frame_list){ &counter->nodes[id].frame, 1 }
		       : frame_table_location(counter->frames, node_at(counter, id).location);
}

static void enter(struct counter *counter, uint32_t id, const struct branch *branch)
{
	const struct profile *profile = counter->frames->profile;
	struct frame_list list = frames_at(counter, id);

	for (size_t i = 0; i < list.count; i++) {
		struct tally *tally = tally_of(counter, list.ids[i]);

		if (!tally->is_seen && !counter->nodes)
			tally->name = location_name(
				profile, profile_location(profile, node_at(counter, id).location),
				i);
		tally->is_seen = true;
		if (i + 1 == list.count)
			tally->self = value_sum(tally->self, branch->self);
		if (!tally->open_calls++)
			tally->total = value_sum(tally->total, branch->total);
	}
}

static void leave(struct counter *counter, uint32_t id)
{
	struct frame_list list = frames_at(counter, id);

	for (size_t i = 0; i < list.count; i++)
		tally_of(counter, list.ids[i])->open_calls--;
}

/* Walks the branches depth first, which uses them up. */
static void add_rows(struct top *top, struct branch *branches, const struct flame_node *nodes)
{
	struct counter counter = { &top->frames, .nodes = nodes };

	for (uint32_t id = 0; id || branches[0].first_child;) {
		uint32_t child = branches[id].first_child;

		if (child) {
			branches[id].first_child = branches[child].next_sibling;
			enter(&counter, child, &branches[child]);
			id = child;
		} else {
			leave(&counter, id);
			id = node_at(&counter, id).caller;
		}
	}
	vec_for_each(tally, &counter.by_text)
		if (tally->is_seen)
			vec_push(&top->rows,
				 (struct top_row){ frame_table_text(&top->frames,
								    tally - counter.by_text.items),
						   tally->name, tally->self,
						   .total = tally->total });
	vec_free(&counter.by_text);
	vec_sort(&top->rows, heaviest_first);
}

int top_build(const struct profile *profile, const struct view_query *query, struct top *top,
	      struct error *err)
{
	SCOPED(stack_sums_deinit) struct stack_sums sums = { 0 };
	int rc = stack_sums_build(profile, query, &sums, err);
	AUTO_FREE struct branch *branches = build_branches(profile, &sums);

	*top = (struct top){ .total = sums.total,
			     .measure = query->measure,
			     .unsampled = profile_unsampled(profile),
			     .frames.profile = profile };
	add_rows(top, branches, NULL);
	return rc;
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
	AUTO_VEC VEC(struct branch) branches = { 0 };

	vec_for_each(node, &flame.nodes)
		vec_push(&branches, (struct branch){ node->self, node->total, node->first_child,
						     .next_sibling = node->next_sibling });
	*top = (struct top){ .total = flame_total(&flame),
			     .measure = query->measure,
			     .unsampled = profile_unsampled(profile),
			     .frames = flame.frames };
	flame.frames = (struct frame_table){ 0 };
	add_rows(top, branches.items, flame.nodes.items);
	return 0;
}

void top_deinit(struct top *top)
{
	vec_free(&top->rows);
	frame_table_deinit(&top->frames);
}

void top_functions(const struct profile *profile, size_t value, struct top *top)
{
	struct error unused;

	top_build(profile, &(struct view_query){ .measure.index = value }, top, &unused);
	vec_keep(row, &top->rows, row->name);
}

static uint64_t magnitude(int64_t value)
{
	return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

static int most_changed_first(const void *left, const void *right)
{
	const struct top_row *a = left, *b = right;

	return ORDER(magnitude(b->self_change), magnitude(a->self_change)) ?: heaviest_first(a, b);
}

static uint32_t pairing_key(struct top *top, const char *name)
{
	AUTO_FREE char *key = flame_pairing_name(name);

	return pool_intern_text(&top->frames.texts, key);
}

void top_compare(struct top *top, const struct top *base, double scale)
{
	SCOPED(intmap_deinit) struct intmap by_key = { 0 };

	top->has_changes = true;
	top->base_total = base->total;
	vec_for_each(row, &top->rows)
		intmap_put(&by_key, pairing_key(top, row->text), row - top->rows.items + 1);
	vec_for_each(before, &base->rows) {
		uint32_t text = pool_intern_text(&top->frames.texts, before->text);
		size_t number = intmap_get(&by_key, pairing_key(top, before->text));

		if (!number)
			vec_push(&top->rows,
				 (struct top_row){ .text = frame_table_text(&top->frames, text) });
		struct top_row *row = &top->rows.items[(number ?: top->rows.count) - 1];

		row->base_self = value_sum(row->base_self, before->self);
		row->base_total = value_sum(row->base_total, before->total);
	}
	vec_for_each(row, &top->rows) {
		row->self_change = round_value((double)row->self - scale * (double)row->base_self);
		row->total_change =
			round_value((double)row->total - scale * (double)row->base_total);
	}
	vec_sort(&top->rows, most_changed_first);
}

void top_write_json(const struct top *top, size_t max_rows, FILE *to)
{
	SCOPED(json_deinit) struct json json;

	json_init(&json, to, false);
	json_begin_object(&json, NULL);
	measure_write_json(&top->measure, top->total, &json);
	if (top->has_changes)
		json_integer(&json, "base_total", top->base_total);
	unsampled_write_json(top->unsampled, &json);
	json_begin_array(&json, "functions");
	for (size_t i = 0; i < top->rows.count && i < max_rows; i++) {
		const struct top_row *row = &top->rows.items[i];

		json_begin_object(&json, NULL);
		json_text(&json, "name", row->text);
		json_integer(&json, "self", row->self);
		json_integer(&json, "total", row->total);
		if (top->has_changes) {
			json_integer(&json, "self_change", row->self_change);
			json_integer(&json, "total_change", row->total_change);
			json_integer(&json, "base_self", row->base_self);
			json_integer(&json, "base_total", row->base_total);
		}
		json_end_object(&json);
	}
	json_end_array(&json);
	json_end_object(&json);
}

int64_t *top_self_by_location(const struct profile *profile, size_t value)
{
	int64_t *weights = xcalloc(profile->locations.count + 1, sizeof(*weights));

	vec_for_each(sample, &profile->samples) {
		int64_t *weight = &weights[profile_leaf(profile, sample->stack)];

		*weight = value_sum(*weight, profile_values(profile, sample)[value]);
	}
	return weights;
}
