/* Stacks as a file's tree of numbered nodes, which may come in any order. All zeros is empty. */
#pragma once

#include "format/import.h"

struct call_node {
	int64_t id;
	uint32_t parent; /* an index + 1 */
	uint32_t location, stack;
	bool is_defined, is_visited, is_resolved;
};

struct call_tree {
	VEC(struct call_node) nodes;
	struct intmap by_id;
};

void call_tree_deinit(struct call_tree *tree);

/* A node with location 0 adds no frame. */
int call_tree_define(struct call_tree *tree, int64_t id, uint32_t location, struct error *err);
int call_tree_link(struct call_tree *tree, int64_t parent, int64_t child, struct error *err);

/* Notes that something refers to this node, which may be missing. Returns its index + 1. */
uint32_t call_tree_intern(struct call_tree *tree, int64_t id);

/*
 * Gives each missing node a frame that says so, and tells the user. `root` is the name of the one
 * node that should have no parent, or NULL if any may.
 */
void call_tree_fill_gaps(struct call_tree *tree, struct import *import, const char *root);

/* Gives each node its stack. Fails for a cycle, and for a node that is linked but not defined. */
int call_tree_resolve(struct call_tree *tree, struct profile *profile, struct error *err);

/* NULL if there is none. */
const struct call_node *call_tree_find(const struct call_tree *tree, int64_t id);
