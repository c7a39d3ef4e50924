#include "format/call_tree.h"

#include <errno.h>
#include <inttypes.h>

#include "profile/libtype.h"

#define LOST_CALLERS "[incomplete: missing node]"

/* No file's ids reach this far. */
#define LOST_CALLERS_ID INT64_MIN

void call_tree_deinit(struct call_tree *tree)
{
	vec_free(&tree->nodes);
	intmap_deinit(&tree->by_id);
}

static struct call_node *node_at(const struct call_tree *tree, uint32_t number)
{
	return &tree->nodes.items[number - 1];
}

uint32_t call_tree_intern(struct call_tree *tree, int64_t id)
{
	uint32_t number = intmap_number(&tree->by_id, id);

	if (number > tree->nodes.count)
		vec_push(&tree->nodes, (struct call_node){ .id = id });
	return number;
}

int call_tree_define(struct call_tree *tree, int64_t id, uint32_t location, struct error *err)
{
	struct call_node *node = node_at(tree, call_tree_intern(tree, id));

	if (node->is_defined && node->location != location)
		return error_set(err, -EBADMSG, "node %" PRId64 " is defined twice", id);
	node->is_defined = true;
	node->location = location;
	return 0;
}

int call_tree_link(struct call_tree *tree, int64_t parent, int64_t child, struct error *err)
{
	uint32_t above = call_tree_intern(tree, parent);
	struct call_node *node = node_at(tree, call_tree_intern(tree, child));

	if (node->parent && node->parent != above)
		return error_set(err, -EBADMSG,
				 "node %" PRId64 " has two parents, as in a cycle: %" PRId64
				 " and %" PRId64,
				 child, node_at(tree, node->parent)->id, parent);
	node->parent = above;
	return 0;
}

static uint32_t marker(struct import *import, const char *name)
{
	return import_frame(import, 0, (struct source_place){ .name = name });
}

/* Where parents list their children, those of a missing node look like roots. */
static void adopt_orphans(struct call_tree *tree, struct import *import, const char *root)
{
	const struct profile *profile = import->profile;
	uint32_t lost = call_tree_intern(tree, LOST_CALLERS_ID);

	node_at(tree, lost)->is_defined = true;
	node_at(tree, lost)->location = marker(import, LOST_CALLERS);
	vec_for_each(node, &tree->nodes)
		if (!node->parent && node->location &&
		    node->location != node_at(tree, lost)->location &&
		    strcmp(location_leaf_name(profile, profile_location(profile, node->location)),
			   root) != 0)
			node->parent = lost;
}

void call_tree_fill_gaps(struct call_tree *tree, struct import *import, const char *root)
{
	int64_t count = 0, first = 0;

	vec_for_each(node, &tree->nodes) {
		if (node->is_defined)
			continue;
		first = count++ ? first : node->id;
		node->is_defined = true;
		node->location = marker(import, node->parent ? "[missing node]" : LOST_CALLERS);
	}
	if (!count)
		return;
	if (root)
		adopt_orphans(tree, import, root);
	import_note(import,
		    "it lacks %" PRId64 " node%s of its call tree, such as %" PRId64
		    ". All samples are kept, and stacks say where a node is missing",
		    count, text_plural(count), first);
}

static int resolve_node(struct call_tree *tree, uint32_t number, vec_u32 *path,
			struct profile *profile, struct error *err)
{
	for (; number && !node_at(tree, number)->is_resolved;
	     number = node_at(tree, number)->parent) {
		struct call_node *node = node_at(tree, number);

		if (node->is_visited || !node->is_defined)
			return error_set(err, -EBADMSG, "node %" PRId64 " is %s", node->id,
					 node->is_defined ? "its own ancestor, in a cycle"
							  : "named by another, but is missing");
		node->is_visited = true;
		vec_push(path, number);
	}
	uint32_t stack = number ? node_at(tree, number)->stack : 0;

	while (path->count) {
		struct call_node *node = node_at(tree, path->items[--path->count]);

		stack = node->location ? profile_push_frame(profile, stack, node->location) : stack;
		node->stack = stack;
		node->is_resolved = true;
	}
	return 0;
}

int call_tree_resolve(struct call_tree *tree, struct profile *profile, struct error *err)
{
	AUTO_VEC vec_u32 path = { 0 };
	int rc = 0;

	for (uint32_t number = 1; !rc && number <= tree->nodes.count; number++)
		rc = resolve_node(tree, number, &path, profile, err);
	return rc;
}

const struct call_node *call_tree_find(const struct call_tree *tree, int64_t id)
{
	uint32_t number = intmap_get(&tree->by_id, id);

	return number ? node_at(tree, number) : NULL;
}
