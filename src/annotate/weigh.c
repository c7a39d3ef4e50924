#include "annotate/weigh.h"

#include <errno.h>

#include "analysis/tally.h"

/* One of the function's frames in a stack. */
struct site {
	uint32_t place;
	uint32_t callee; /* a text of the frames; 0 for a leaf */
	uint32_t outer;	 /* the number of the next site towards the root, or 0 */
};

/* Of a stack: the number of its innermost site, or 0. */
struct reach {
	uint32_t site;
	bool is_leaf;
};

struct scale {
	struct annotation *annotation;
	place_finder *find;
	void *context;
	VEC(struct site) sites;
	VEC(struct reach) by_stack;
};

static void scale_deinit(struct scale *scale)
{
	vec_free(&scale->sites);
	vec_free(&scale->by_stack);
}

bool annotation_is_of(const struct annotation *annotation, const char *name, const char *file)
{
	return !strcmp(name, annotation->function) &&
	       (!annotation->only_file ||
		!strcmp(function_files_find(&annotation->function_files, name, file),
			annotation->only_file));
}

const char *annotation_keep(struct annotation *annotation, const char *text)
{
	return pool_text(&annotation->frames.texts,
			 pool_intern_text(&annotation->frames.texts, text));
}

uint32_t annotation_file(struct annotation *annotation, const char *name, uint32_t mapping)
{
	uint32_t text = pool_intern_text(&annotation->frames.texts, name);
	uint32_t index = intmap_number(&annotation->file_numbers, text) - 1;

	if (index == annotation->files.count)
		vec_push(&annotation->files,
			 (struct annotated_file){ annotation_keep(annotation, name),
						  .mapping = mapping });
	return index;
}

static uint32_t add_site(struct scale *scale, struct site site)
{
	vec_push(&scale->sites, site);
	return scale->sites.count;
}

static struct reach extend(struct scale *scale, struct reach reach, uint32_t id)
{
	struct frame_table *frames = &scale->annotation->frames;
	const struct location *location = profile_location(frames->profile, id);
	struct frame_list list = frame_table_location(frames, id);

	for (size_t i = 0; i < list.count; i++) {
		const struct frame *frame = frame_table_get(frames, list.ids[i]);

		if (reach.is_leaf) {
			struct site calling = *vec_slot(&scale->sites, reach.site - 1);

			calling.callee = frame->name;
			reach = (struct reach){ .site = add_site(scale, calling) };
		}
		if (!annotation_is_of(scale->annotation, frame_table_text(frames, frame->name),
				      frame_table_text(frames, frame->file)))
			continue;
		const struct line *line =
			location->line_count
				? profile_line(frames->profile, location, list.count - 1 - i)
				: NULL;
		struct site site = { scale->find(scale->context, id, line), .outer = reach.site };

		reach = (struct reach){ add_site(scale, site), .is_leaf = true };
	}
	return reach;
}

static int find_sites(struct scale *scale, const struct stack_sums *sums, struct error *err)
{
	const struct profile *profile = scale->annotation->profile;
	AUTO_FREE bool *is_used = xcalloc(profile->stacks.count + 1, sizeof(*is_used));

	vec_for_each(entry, &sums->stacks)
		for (uint32_t id = entry->stack; id && !is_used[id];
		     id = profile_stack(profile, id).caller)
			is_used[id] = true;
	vec_extend_to(&scale->by_stack, profile->stacks.count + 1);
	for (uint32_t id = 1; id <= profile->stacks.count; id++) {
		struct stack_node node = profile_stack(profile, id);

		if (is_used[id])
			*vec_slot(&scale->by_stack, id) = extend(
				scale, *vec_slot(&scale->by_stack, node.caller), node.location);
		if (frames_check_nodes(scale->sites.count, err) < 0)
			return -EFBIG;
	}
	return 0;
}

static void add(struct annotated_weight *weight, int64_t value, bool is_leaf, bool is_first)
{
	weight->self = value_sum(weight->self, is_leaf ? value : 0);
	weight->total = value_sum(weight->total, is_first ? value : 0);
}

int annotation_weigh(struct annotation *annotation, place_finder *find, void *context,
		     weight_list *weights, struct error *err)
{
	SCOPED(stack_sums_deinit) struct stack_sums sums = { 0 };
	SCOPED(scale_deinit) struct scale scale = { annotation, find, .context = context };
	SCOPED(tally_deinit) struct tally callees = { 0 };
	AUTO_VEC VEC(const void *) last_stack = { 0 }; /* by place, so that recursion counts once */
	uint64_t steps = 0;
	int rc = stack_sums_build(annotation->profile, &annotation->query, &sums, err);

	rc = rc ?: find_sites(&scale, &sums, err);
	if (rc < 0)
		return rc;
	annotation->profile_total = sums.total;
	annotation->weight = (struct annotated_weight){ 0 };
	vec_for_each(entry, &sums.stacks) {
		struct reach reach = *vec_slot(&scale.by_stack, entry->stack);

		add(&annotation->weight, entry->weight, reach.is_leaf, reach.site);
		for (uint32_t number = reach.site; number; steps++) {
			struct site site = *vec_slot(&scale.sites, number - 1);
			bool is_first = *vec_slot(&last_stack, site.place) != entry;

			last_stack.items[site.place] = entry;
			add(vec_slot(weights, site.place), entry->weight, !site.callee, is_first);
			if (site.callee && is_first)
				tally_add(&callees, (struct tally_row){ site.place, site.callee,
									.time_ns = entry->weight });
			number = site.outer;
		}
		if (frames_check_total(steps, err) < 0)
			return -EFBIG;
	}
	tally_sort(&callees);
	vec_for_each(row, &callees.rows) {
		struct annotated_weight *weight = vec_slot(weights, row->key);

		weight->callee = weight->callee ?: frame_table_text(&annotation->frames, row->part);
	}
	return 0;
}
