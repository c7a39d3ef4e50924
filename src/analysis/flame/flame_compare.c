/*
 * Children match on name and libtype, since lines move from one build to the next. Where siblings
 * share those, as anonymous functions do, the ones with equal files and lines are paired first.
 * Those that are left match on the name alone, since folded stacks lack most libtypes.
 */
#include "analysis/flame/flame.h"

#define NO_MATCH UINT32_MAX

enum closeness {
	SAME_PLACE,
	SAME_LIBTYPE,
	SAME_NAME,
	CLOSENESS_COUNT,
};

/* Keys that are equal for the matching frames of two trees. */
struct side {
	const struct flame *flame;
	vec_u32 keys[CLOSENESS_COUNT]; /* by closeness and frame */
	uint32_t *matches;	       /* by node: the other tree's, or NO_MATCH */
};

struct pairing {
	struct side ours, base;
	struct pool texts, keys;
	/* The unpaired children of the base's node at hand, in a linked list for each key. */
	vec_u32 waiting;	/* by key */
	uint32_t *next_waiting; /* by the base's node */
	vec_u32 siblings;
};

static void side_init(struct side *side, const struct flame *flame)
{
	side->flame = flame;
	side->matches = xreallocarray(NULL, flame->nodes.count, sizeof(*side->matches));
	memset(side->matches, 0xff, flame->nodes.count * sizeof(*side->matches));
	side->matches[0] = 0;
}

static void side_deinit(struct side *side)
{
	for (enum closeness closeness = 0; closeness < CLOSENESS_COUNT; closeness++)
		vec_free(&side->keys[closeness]);
	free(side->matches);
}

static void pairing_deinit(struct pairing *pairing)
{
	side_deinit(&pairing->ours);
	side_deinit(&pairing->base);
	pool_deinit(&pairing->texts);
	pool_deinit(&pairing->keys);
	vec_free(&pairing->waiting);
	vec_free(&pairing->siblings);
	free(pairing->next_waiting);
}

char *flame_pairing_name(const char *name)
{
	char *folded = xstrdup(name);

	for (char *at = folded; (at = strchr(at, ';'));)
		*at = ':';
	return folded;
}

/* The head of the list of the base's unpaired children that have the same key as this node. */
static uint32_t *waiting_like(struct pairing *pairing, struct side *side, uint32_t node,
			      enum closeness closeness)
{
	static const size_t part_counts[] = {
		[SAME_PLACE] = 4, [SAME_LIBTYPE] = 2, [SAME_NAME] = 1
	};
	const struct frame_table *table = &side->flame->frames;
	uint32_t id = side->flame->nodes.items[node].frame;
	uint32_t *key = vec_slot(&side->keys[closeness], id);

	if (!*key) {
		const struct frame *frame = frame_table_get(table, id);
		uint32_t parts[4] = { 0, frame->libtype, frame->file, frame->line };
		AUTO_FREE char *name = flame_pairing_name(frame_table_text(table, frame->name));

		parts[0] = pool_intern_text(&pairing->texts, name);
		for (size_t i = 1; i < 3; i++)
			parts[i] = pool_intern_text(&pairing->texts,
						    frame_table_text(table, parts[i]));
		*key = pool_intern(&pairing->keys, parts, part_counts[closeness] * sizeof(*parts));
		vec_extend_to(&pairing->waiting, *key + 1);
	}
	return &pairing->waiting.items[*key];
}

static void pair_children(struct pairing *pairing, uint32_t parent, enum closeness closeness)
{
	struct side *ours = &pairing->ours, *base = &pairing->base;
	const struct flame_node *nodes = ours->flame->nodes.items;
	const struct flame_node *base_nodes = base->flame->nodes.items;

	pairing->siblings.count = 0;
	for (uint32_t id = base_nodes[ours->matches[parent]].first_child; id;
	     id = base_nodes[id].next_sibling)
		if (base->matches[id] == NO_MATCH)
			vec_push(&pairing->siblings, id);
	if (!pairing->siblings.count)
		return;
	vec_u32_reverse(&pairing->siblings);
	vec_for_each(id, &pairing->siblings) {
		uint32_t *first = waiting_like(pairing, base, *id, closeness);

		pairing->next_waiting[*id] = *first;
		*first = *id;
	}
	for (uint32_t id = nodes[parent].first_child; id; id = nodes[id].next_sibling) {
		uint32_t *first = waiting_like(pairing, ours, id, closeness);

		if (ours->matches[id] != NO_MATCH || !*first)
			continue;
		ours->matches[id] = *first;
		base->matches[*first] = id;
		*first = pairing->next_waiting[*first];
	}
	vec_for_each(id, &pairing->siblings)
		*waiting_like(pairing, base, *id, closeness) = 0;
}

static void pair_nodes(struct pairing *pairing, const struct flame *flame, const struct flame *base)
{
	side_init(&pairing->ours, flame);
	side_init(&pairing->base, base);
	pairing->next_waiting = xcalloc(base->nodes.count, sizeof(*pairing->next_waiting));
	for (uint32_t id = 0; id < flame->nodes.count; id++) {
		if (pairing->ours.matches[id] == NO_MATCH)
			continue;
		for (enum closeness closeness = 0; closeness < CLOSENESS_COUNT; closeness++)
			pair_children(pairing, id, closeness);
	}
}

void flame_differentiate(struct flame *flame, const struct flame *base, double scale)
{
	SCOPED(pairing_deinit) struct pairing pairing = { 0 };

	pair_nodes(&pairing, flame, base);
	flame->has_changes = true;
	for (uint32_t id = 0; id < flame->nodes.count; id++) {
		struct flame_node *node = &flame->nodes.items[id];
		uint32_t match = pairing.ours.matches[id];
		struct flame_node before =
			match == NO_MATCH ? (struct flame_node){ 0 } : base->nodes.items[match];

		vec_push(&flame->base, (struct flame_base){ before.self, before.total });
		node->self_change = round_value((double)node->self - scale * (double)before.self);
		node->total_change =
			round_value((double)node->total - scale * (double)before.total);
	}
}

void flame_elide(struct flame *base, const struct flame *flame, double scale)
{
	SCOPED(pairing_deinit) struct pairing pairing = { 0 };

	pair_nodes(&pairing, flame, base);
	for (uint32_t id = 0; id < base->nodes.count; id++) {
		struct flame_node *node = &base->nodes.items[id];

		node->self = pairing.base.matches[id] == NO_MATCH
				     ? round_value(scale * (double)node->self)
				     : 0;
	}
	base->measure = flame->measure;
	base->is_elided = true;
	flame_add_up(base);
}
