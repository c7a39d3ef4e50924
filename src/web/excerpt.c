#include "web/excerpt.h"

#include <math.h>

#include "base/hash.h"
#include "profile/libtype.h"

/* So many of the matches that are too narrow are shown even so. */
#define MAX_NARROW_MATCHES 100

struct frame_facts {
	uint64_t hash;
	bool matches;
	uint32_t number; /* in the excerpt, from 1 */
};

struct node_facts {
	double width; /* the total, with negative values counted as positive */
	uint32_t key;
	uint32_t number; /* in the excerpt, from 1 */
	bool is_matched; /* it, or one of its callers */
	uint32_t narrow; /* how many of its children are left out for their width */
	bool is_in_zoom;
	bool is_needed; /* it is, or leads to, the zoomed node or a narrow match */
};

struct excerpt {
	const struct dataset *dataset;
	const struct flame *flame;
	struct frame_facts *frames;
	struct node_facts *nodes;
	vec_u32 shown_frames, shown_nodes;
	uint32_t zoom;
	int64_t matched;
};

static void excerpt_deinit(struct excerpt *excerpt)
{
	free(excerpt->frames);
	free(excerpt->nodes);
	vec_free(&excerpt->shown_frames);
	vec_free(&excerpt->shown_nodes);
}

static const struct frame_facts *study_frame(struct excerpt *excerpt, uint32_t id,
					     const struct search *search)
{
	const struct frame_table *table = &excerpt->flame->frames;
	struct frame_facts *facts = &excerpt->frames[id];

	if (facts->hash)
		return facts;
	const struct frame *frame = frame_table_get(table, id);
	const uint32_t texts[] = { frame->name, frame->libtype, frame->file };

	facts->hash = frame->line;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		facts->hash = hash_u64(facts->hash ^ hash_text(frame_table_text(table, texts[i])));
	facts->matches = search_matches(search, frame_table_text(table, frame->name),
					dataset_file_of(excerpt->dataset, table, id));
	return facts;
}

static void study_nodes(struct excerpt *excerpt, const struct search *search)
{
	const struct flame_node *nodes = excerpt->flame->nodes.items;
	size_t count = excerpt->flame->nodes.count;

	for (size_t id = 1; id < count; id++) {
		const struct frame_facts *frame = study_frame(excerpt, nodes[id].frame, search);
		const struct node_facts *parent = &excerpt->nodes[nodes[id].parent];

		excerpt->nodes[id].key = hash_u64(parent->key ^ frame->hash);
		excerpt->nodes[id].is_matched = parent->is_matched || frame->matches;
		if (frame->matches && !parent->is_matched)
			excerpt->matched = value_sum(excerpt->matched, nodes[id].total);
	}
	for (size_t id = count; id-- > 0;) {
		excerpt->nodes[id].width += fabs((double)nodes[id].self);
		if (id)
			excerpt->nodes[nodes[id].parent].width += excerpt->nodes[id].width;
	}
}

/* Keys can collide; the wider node is the likelier to have been clicked. */
static uint32_t find_zoom(const struct excerpt *excerpt, uint32_t key)
{
	uint32_t found = 0;
	double width = 0;

	for (uint32_t id = 0; id < excerpt->flame->nodes.count; id++) {
		if (excerpt->nodes[id].key != key || excerpt->nodes[id].width <= width)
			continue;
		found = id;
		width = excerpt->nodes[id].width;
	}
	return found;
}

static void show(struct excerpt *excerpt, uint32_t id)
{
	uint32_t frame = excerpt->flame->nodes.items[id].frame;

	vec_push(&excerpt->shown_nodes, id);
	excerpt->nodes[id].number = excerpt->shown_nodes.count;
	if (excerpt->frames[frame].number)
		return;
	vec_push(&excerpt->shown_frames, frame);
	excerpt->frames[frame].number = excerpt->shown_frames.count;
}

static void need(struct excerpt *excerpt, uint32_t id)
{
	for (; id && !excerpt->nodes[id].is_needed; id = excerpt->flame->nodes.items[id].parent)
		excerpt->nodes[id].is_needed = true;
}

static int widest_first(const void *left, const void *right, void *nodes)
{
	const struct node_facts *all = nodes;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return ORDER(all[b].width, all[a].width) ?: ORDER(a, b);
}

/* A function with a large share may be spread over thousands of nodes, none of them a pixel wide.
 */
static void need_narrow_matches(struct excerpt *excerpt, double min_width)
{
	AUTO_VEC vec_u32 matches = { 0 };

	for (uint32_t id = 1; id < excerpt->flame->nodes.count; id++) {
		const struct node_facts *node = &excerpt->nodes[id];

		if (node->is_in_zoom && node->is_matched && node->width > 0 &&
		    node->width <= min_width &&
		    !excerpt->nodes[excerpt->flame->nodes.items[id].parent].is_matched)
			vec_push(&matches, id);
	}
	if (matches.count > MAX_NARROW_MATCHES)
		qsort_r(matches.items, matches.count, sizeof(uint32_t), widest_first,
			excerpt->nodes);
	for (size_t i = 0; i < matches.count && i < MAX_NARROW_MATCHES; i++)
		need(excerpt, matches.items[i]);
}

static void choose_nodes(struct excerpt *excerpt, uint32_t pixels)
{
	const struct flame_node *nodes = excerpt->flame->nodes.items;
	double min_width = excerpt->nodes[excerpt->zoom].width / pixels;

	excerpt->nodes[excerpt->zoom].is_in_zoom = true;
	for (uint32_t id = excerpt->zoom + 1; id < excerpt->flame->nodes.count; id++)
		excerpt->nodes[id].is_in_zoom = excerpt->nodes[nodes[id].parent].is_in_zoom;
	need(excerpt, excerpt->zoom);
	need_narrow_matches(excerpt, min_width);
	show(excerpt, 0);
	for (uint32_t id = 1; id < excerpt->flame->nodes.count; id++) {
		const struct node_facts *node = &excerpt->nodes[id];

		if (node->is_needed || (node->is_in_zoom && node->width > min_width))
			show(excerpt, id);
		else if (node->is_in_zoom && node->width > 0)
			excerpt->nodes[nodes[id].parent].narrow++;
	}
}

void frame_write_json(const struct dataset *dataset, const struct frame_table *table, uint32_t id,
		      struct json *json)
{
	const struct frame *frame = frame_table_get(table, id);

	json_text(json, "name", frame_table_text(table, frame->name));
	json_text(json, "libtype", frame_table_text(table, frame->libtype));
	json_text(json, "file", dataset_file_of(dataset, table, id));
	json_integer(json, "line", frame->line);
}

static void write_node(const struct excerpt *excerpt, uint32_t id, struct json *json)
{
	const struct flame_node *node = &excerpt->flame->nodes.items[id];

	json_begin_object(json, NULL);
	json_integer(json, "parent", excerpt->nodes[node->parent].number - 1);
	json_integer(json, "frame", excerpt->frames[node->frame].number - 1);
	json_integer(json, "key", excerpt->nodes[id].key);
	json_text(json, "kind", frame_kind_name(node->kind));
	json_integer(json, "self", node->self);
	json_integer(json, "total", node->total);
	json_integer(json, "width", round_value(excerpt->nodes[id].width));
	json_integer(json, "narrow", excerpt->nodes[id].narrow);
	if (excerpt->flame->has_changes) {
		json_integer(json, "self_change", node->self_change);
		json_integer(json, "total_change", node->total_change);
	}
	json_end_object(json);
}

void excerpt_write_json(const struct dataset *dataset, const struct flame *flame,
			const struct excerpt_options *options, struct json *json)
{
	SCOPED(excerpt_deinit)
	struct excerpt excerpt = {
		.dataset = dataset,
		.flame = flame,
		.frames = xcalloc(pool_count(&flame->frames.frames) + 1, sizeof(*excerpt.frames)),
		.nodes = xcalloc(flame->nodes.count, sizeof(*excerpt.nodes)),
	};

	study_nodes(&excerpt, &options->search);
	excerpt.zoom = find_zoom(&excerpt, options->zoom);
	choose_nodes(&excerpt, options->pixels);

	json_integer(json, "zoom", excerpt.nodes[excerpt.zoom].number - 1);
	if (options->search.marks) {
		json_integer(json, "matched", excerpt.matched);
		search_write_new_names(&options->search, json);
	}
	json_begin_array(json, "frames");
	vec_for_each(id, &excerpt.shown_frames) {
		json_begin_object(json, NULL);
		frame_write_json(dataset, &flame->frames, *id, json);
		json_bool(json, "matches", excerpt.frames[*id].matches);
		json_end_object(json);
	}
	json_end_array(json);
	json_begin_array(json, "nodes");
	vec_for_each(id, &excerpt.shown_nodes)
		write_node(&excerpt, *id, json);
	json_end_array(json);
}
