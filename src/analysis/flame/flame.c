#include "analysis/flame/flame.h"

#include <math.h>

struct known_frame {
	struct flavored_frame flavored;
	enum frame_kind kind;
	bool is_known;
};

/* The node at which a stack ended when it last came. */
struct known_stack {
	uint32_t node, comm;
};

struct builder {
	struct flame *flame;
	const struct flame_options *options;
	VEC(struct known_frame) frames;
	struct known_stack *stacks;
	struct intmap children; /* by parent and frame; an only child is not in it */
	vec_u32 pending;
	uint32_t top; /* where stacks start */
};

static void builder_deinit(struct builder *builder)
{
	vec_free(&builder->frames);
	free(builder->stacks);
	intmap_deinit(&builder->children);
	vec_free(&builder->pending);
}

static const struct known_frame *know_frame(struct builder *builder, uint32_t id)
{
	struct known_frame *known = vec_slot(&builder->frames, id);
	struct frame_table *table = &builder->flame->frames;

	if (!known->is_known)
		*known = (struct known_frame){ flavor_apply(builder->options->flavor, table, id),
					       frame_table_get(table, id)->kind, true };
	return known;
}

static bool is_full(const struct builder *builder)
{
	return builder->flame->nodes.count > MAX_TREE_NODES;
}

static uint32_t child_of(struct builder *builder, uint32_t parent, const struct known_frame *known)
{
	__auto_type nodes = &builder->flame->nodes;
	uint32_t first = nodes->items[parent].first_child, frame = known->flavored.frame;
	uint64_t key = (uint64_t)parent << 32 | frame;

	if (first && nodes->items[first].frame == frame)
		return first;
	uint32_t id = first ? intmap_get(&builder->children, key) : 0;

	if (id)
		return id;
	if (is_full(builder))
		return parent;
	id = nodes->count;
	vec_push(nodes, (struct flame_node){ frame, parent, .kind = known->kind });
	if (first) {
		nodes->items[nodes->items[parent].last_child].next_sibling = id;
		intmap_put(&builder->children, key, id);
	} else {
		nodes->items[parent].first_child = id;
	}
	nodes->items[parent].last_child = id;
	return id;
}

static uint32_t descend(struct builder *builder, uint32_t node, uint32_t frame)
{
	const struct known_frame *known = know_frame(builder, frame);
	bool repeats = builder->options->flavor == FLAVOR_NODEJS_PACKAGE &&
		       builder->flame->nodes.items[node].frame == known->flavored.frame;

	return !known->flavored.frame || repeats ? node : child_of(builder, node, known);
}

/* Stacks share their callers, so this goes on from the longest part that it has seen. */
static uint32_t add_by_shared_callers(struct builder *builder, const struct weighted_stack *entry)
{
	struct frame_table *table = &builder->flame->frames;
	const struct profile *profile = table->profile;
	struct known_stack *known = builder->stacks;
	uint32_t stack = entry->stack, node = builder->top;

	for (; stack && !(known[stack].node && known[stack].comm == entry->comm);
	     stack = profile_stack(profile, stack).caller)
		vec_push(&builder->pending, stack);
	if (stack)
		node = known[stack].node;
	else if (entry->comm)
		node = descend(builder, node,
			       frame_table_plain(table, profile_text(profile, entry->comm), ""));
	while (builder->pending.count) {
		stack = builder->pending.items[--builder->pending.count];
		struct frame_list list =
			frame_table_location(table, profile_stack(profile, stack).location);

		for (size_t i = 0; i < list.count; i++)
			node = descend(builder, node, list.ids[i]);
		known[stack] = (struct known_stack){ node, entry->comm };
	}
	return node;
}

/* With a process name, a sample's libtype is the name's, as it is in FlameScope. */
static void split_package_name(struct frame_table *table, bool has_comm, vec_u32 *frames)
{
	const struct frame *leaf = frame_table_get(table, frames->items[frames->count - 1]);
	const char *name = frame_table_text(table, leaf->name);
	AUTO_FREE char *path = xstrndup(name, strcspn(name, ";"));

	frames->count = 0;
	for (char *rest = path, *part; (part = strsep(&rest, "/"));)
		vec_push(frames,
			 frame_table_plain(table, part,
					   has_comm ? "" : frame_table_text(table, leaf->libtype)));
}

static void add_js_facts(struct builder *builder, uint32_t node, uint32_t frame, int64_t weight,
			 bool is_adapted)
{
	struct flame *flame = builder->flame;
	const struct flavored_frame *facts = &know_frame(builder, frame)->flavored;

	vec_extend_to(&flame->js, flame->nodes.count);
	struct flame_js *js = &flame->js.items[node];

	js->real_name = frame_table_get(&flame->frames, frame)->name;
	js->is_javascript = facts->is_javascript;
	js->optimized = value_sum(js->optimized, facts->is_optimized ? weight : 0);
	js->adapted = value_sum(js->adapted, is_adapted ? weight : 0);
}

/* A stack on its way into the tree. */
struct walker {
	const struct weighted_stack *entry;
	uint32_t node;
	bool is_adapted; /* the last frame was V8's argument adaptor */

	/* For step_outwards(). */
	uint32_t stack; /* what is left of it */
	uint32_t taken; /* how many frames of that stack's leaf location */
	bool has_taken_comm;
};

static void step(struct builder *builder, struct walker *walker, uint32_t frame)
{
	uint32_t caller = walker->node;

	walker->node = descend(builder, caller, frame);
	if (builder->options->flavor != FLAVOR_NODEJS)
		return;
	if (walker->node != caller)
		add_js_facts(builder, walker->node, frame, walker->entry->weight,
			     walker->is_adapted);
	walker->is_adapted = know_frame(builder, frame)->flavored.is_adaptor;
}

static uint32_t add_frame_by_frame(struct builder *builder, const struct weighted_stack *entry)
{
	const struct flame_options *options = builder->options;
	struct walker walker = { .entry = entry, .node = builder->top };
	vec_u32 *frames = &builder->pending;

	frame_table_stack(&builder->flame->frames, entry->comm, entry->stack, frames);
	if (options->by_package_name && frames->count)
		split_package_name(&builder->flame->frames, entry->comm, frames);
	if (options->is_inverted)
		vec_u32_reverse(frames);
	vec_for_each(frame, frames)
		step(builder, &walker, *frame);
	return walker.node;
}

static void add_self(struct flame *flame, uint32_t node, int64_t weight)
{
	flame->nodes.items[node].self = value_sum(flame->nodes.items[node].self, weight);
}

/* Goes from the leaf outwards, until it is at a new node. Returns false at the stack's end. */
static bool step_outwards(struct builder *builder, struct walker *walker)
{
	struct frame_table *table = &builder->flame->frames;
	uint32_t from = walker->node, comm = walker->entry->comm;

	while (walker->node == from && walker->stack) {
		struct stack_node top = profile_stack(table->profile, walker->stack);
		struct frame_list list = frame_table_location(table, top.location);
		uint32_t frame = list.ids[list.count - ++walker->taken];

		if (walker->taken == list.count) {
			walker->stack = top.caller;
			walker->taken = 0;
		}
		step(builder, walker, frame);
	}
	if (walker->node == from && comm && !walker->has_taken_comm) {
		walker->has_taken_comm = true;
		step(builder, walker,
		     frame_table_plain(table, profile_text(table->profile, comm), ""));
	}
	return walker->node != from;
}

/*
 * Inverted stacks share little, so their tree is many times larger, and nearly all too small to
 * see. It is built a level at a time, and a stack stops at the first node that is too small.
 */
static void add_level_by_level(struct builder *builder, const struct stack_sums *sums)
{
	double min_total = builder->options->min_share * fabs((double)sums->total);
	__auto_type nodes = &builder->flame->nodes;
	AUTO_VEC VEC(struct walker) walkers = { 0 };

	vec_for_each(entry, &sums->stacks)
		vec_push(&walkers, (struct walker){ entry, builder->top, .stack = entry->stack });
	while (walkers.count && !is_full(builder)) {
		size_t kept = 0;

		vec_for_each(walker, &walkers) {
			int64_t weight = walker->entry->weight;
			bool is_small = walker->node != builder->top &&
					fabs((double)nodes->items[walker->node].total) < min_total;

			if (is_small || !step_outwards(builder, walker)) {
				add_self(builder->flame, walker->node, weight);
				continue;
			}
			nodes->items[walker->node].total =
				value_sum(nodes->items[walker->node].total, weight);
			walkers.items[kept++] = *walker;
		}
		walkers.count = kept;
	}
}

static bool shares_callers(const struct flame_options *options)
{
	return !options->is_inverted && !options->by_package_name &&
	       options->flavor != FLAVOR_NODEJS;
}

static int check_frames(const struct profile *profile, const struct stack_sums *sums,
			struct error *err)
{
	AUTO_FREE uint32_t *depths = stack_depths(profile);
	uint64_t total = 0;

	vec_for_each(entry, &sums->stacks)
		total += depths[entry->stack];
	return frames_check_total(total, err);
}

static void add_stacks(struct builder *builder, const struct stack_sums *sums)
{
	const struct flame_options *options = builder->options;
	const struct profile *profile = builder->flame->frames.profile;

	if (options->is_inverted && !options->by_package_name && options->min_share > 0) {
		add_level_by_level(builder, sums);
		return;
	}
	if (shares_callers(options))
		builder->stacks = xcalloc(profile->stacks.count + 1, sizeof(*builder->stacks));
	vec_for_each(entry, &sums->stacks)
		if (!is_full(builder))
			add_self(builder->flame,
				 (builder->stacks ? add_by_shared_callers
						  : add_frame_by_frame)(builder, entry),
				 entry->weight);
}

int flame_build(const struct profile *profile, const struct view_query *query,
		const struct flame_options *options, struct flame *flame, struct error *err)
{
	SCOPED(builder_deinit) struct builder builder = { flame, .options = options };
	SCOPED(stack_sums_deinit) struct stack_sums sums = { 0 };
	int rc = stack_sums_build(profile, query, &sums, err);

	*flame = (struct flame){ .frames.profile = profile, .measure = query->measure };
	vec_push(&flame->nodes,
		 (struct flame_node){ .frame = frame_table_plain(&flame->frames, "root", "") });
	if (!rc && !shares_callers(options))
		rc = check_frames(profile, &sums, err);
	if (rc < 0)
		return rc;
	if (options->omits_processes)
		vec_for_each(entry, &sums.stacks)
			entry->comm = 0;
	if (options->flavor == FLAVOR_NODEJS_PACKAGE && sums.stacks.count)
		builder.top =
			descend(&builder, 0, frame_table_plain(&flame->frames, NATIVE_PACKAGE, ""));
	add_stacks(&builder, &sums);
	flame_add_up(flame);
	return frames_check_nodes(flame->nodes.count, err);
}

void flame_add_up(struct flame *flame)
{
	struct flame_node *nodes = flame->nodes.items;

	vec_for_each(node, &flame->nodes)
		node->total = node->self;
	for (size_t id = flame->nodes.count; id-- > 1;)
		nodes[nodes[id].parent].total =
			value_sum(nodes[nodes[id].parent].total, nodes[id].total);
}

void flame_deinit(struct flame *flame)
{
	vec_free(&flame->nodes);
	vec_free(&flame->js);
	vec_free(&flame->base);
	frame_table_deinit(&flame->frames);
}
