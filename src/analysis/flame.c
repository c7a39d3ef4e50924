#include "analysis/flame.h"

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
	vec_extend_to(&builder->frames, id + 1);
	struct known_frame *known = &builder->frames.items[id];
	struct frame_table *table = &builder->flame->frames;

	if (!known->is_known)
		*known = (struct known_frame){ flavor_apply(builder->options->flavor, table, id),
					       frame_table_get(table, id)->kind, true };
	return known;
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

static uint32_t add_frame_by_frame(struct builder *builder, const struct weighted_stack *entry)
{
	const struct flame_options *options = builder->options;
	vec_u32 *frames = &builder->pending;
	uint32_t node = builder->top;
	bool is_adapted = false;

	frame_table_stack(&builder->flame->frames, entry->comm, entry->stack, frames);
	if (options->by_package_name && frames->count)
		split_package_name(&builder->flame->frames, entry->comm, frames);
	if (options->is_inverted)
		vec_u32_reverse(frames);
	vec_for_each(frame, frames) {
		uint32_t caller = node;

		node = descend(builder, node, *frame);
		if (options->flavor != FLAVOR_NODEJS)
			continue;
		if (node != caller)
			add_js_facts(builder, node, *frame, entry->weight, is_adapted);
		is_adapted = know_frame(builder, *frame)->flavored.is_adaptor;
	}
	return node;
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
	if (options->flavor == FLAVOR_NODEJS_PACKAGE && sums.stacks.count)
		builder.top =
			descend(&builder, 0, frame_table_plain(&flame->frames, NATIVE_PACKAGE, ""));
	if (!options->is_inverted && !options->by_package_name && options->flavor != FLAVOR_NODEJS)
		builder.stacks = xcalloc(profile->stacks.count + 1, sizeof(*builder.stacks));
	vec_for_each(entry, &sums.stacks) {
		uint32_t id = builder.stacks ? add_by_shared_callers(&builder, entry)
					     : add_frame_by_frame(&builder, entry);

		flame->nodes.items[id].self = value_sum(flame->nodes.items[id].self, entry->weight);
	}
	flame_add_up(flame);
	return rc;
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
	frame_table_deinit(&flame->frames);
}
