/* Flame trees, as FlameScope makes them. */
#pragma once

#include "analysis/flame/flavor.h"
#include "analysis/query.h"

struct flame_options {
	enum flavor flavor;
	bool is_inverted;
	bool by_package_name; /* the parts of the leaf's name are the stack */

	/*
	 * From 0 to 1. A node with a smaller share of the total may take its callees as its self.
	 * Leave it 0 for trees that are to be compared.
	 */
	double min_share;

	bool omits_processes; /* stacks do not start with their process's name */
};

/* Node 0 is the root, and as a link means none. A node comes after its parent. */
struct flame_node {
	uint32_t frame;						/* in the tree's table */
	uint32_t parent, first_child, last_child, next_sibling; /* children in first-seen order */
	enum frame_kind kind;
	int64_t self, total;
	int64_t self_change, total_change; /* after flame_differentiate() */
};

/* What the nodejs flavor adds to a node. */
struct flame_js {
	uint32_t real_name;
	bool is_javascript;
	int64_t optimized, adapted;
};

/* What the matching node of the base has, not scaled. */
struct flame_base {
	int64_t self, total;
};

/* All zeros is an empty one. */
struct flame {
	VEC(struct flame_node) nodes;
	VEC(struct flame_js) js;     /* in step with the nodes, or empty */
	VEC(struct flame_base) base; /* likewise, after flame_differentiate() */
	struct frame_table frames;
	struct measure measure;
	bool has_changes, is_elided;
};

int flame_build(const struct profile *profile, const struct view_query *query,
		const struct flame_options *options, struct flame *flame, struct error *err);
void flame_deinit(struct flame *flame);

/* Sets each node's total from the selves. */
void flame_add_up(struct flame *flame);

/* Sets each node's change from a base whose values are multiplied by `scale`. */
void flame_differentiate(struct flame *flame, const struct flame *base, double scale);

/* Leaves weight only on the base's nodes that `flame` lacks, multiplied by `scale`. */
void flame_elide(struct flame *base, const struct flame *flame, double scale);

/* A name as folded stacks would have it, by which it pairs with theirs. The caller frees it. */
char *flame_pairing_name(const char *name);

/* FlameScope's JSON. A node with under `min_share` of the total counts as its parent's self. */
void flame_write_json(const struct flame *flame, double min_share, FILE *to);

static inline int64_t flame_total(const struct flame *flame)
{
	return flame->nodes.items ? flame->nodes.items->total : 0;
}

static inline const struct frame *flame_frame(const struct flame *flame, uint32_t node)
{
	return frame_table_get(&flame->frames, flame->nodes.items[node].frame);
}
