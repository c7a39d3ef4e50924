#include "analysis/lanes.h"

#include <errno.h>
#include <sys/param.h>

#include "profile/libtype.h"

#define MAX_CELLS 20000

/* They come in the order of their starts. */
static void add_stretch(busy_list *list, int64_t start_ns, int64_t end_ns)
{
	struct busy_stretch *last = list->count ? &list->items[list->count - 1] : NULL;

	if (last && start_ns <= last->end_ns) {
		last->end_ns = MAX(last->end_ns, end_ns);
		return;
	}
	int64_t before_ns = last ? last->before_ns + (last->end_ns - last->start_ns) : 0;

	vec_push(list, (struct busy_stretch){ start_ns, end_ns, before_ns });
}

enum use {
	USE_IDLE,
	USE_COLLECTIVE,
	USE_WORK,
};

static void add_use(struct lane *lane, int64_t start_ns, int64_t end_ns, enum use use)
{
	lane->start_ns = lane->end_ns ? lane->start_ns : start_ns;
	lane->end_ns = MAX(lane->end_ns, end_ns);
	if (use != USE_IDLE)
		add_stretch(&lane->busy, start_ns, end_ns);
	if (use == USE_WORK)
		add_stretch(&lane->working, start_ns, end_ns);
}

struct lane_builder {
	const struct profile *profile;
	struct lanes *lanes;
	struct timeline timeline;
	struct intmap parts;   /* numbered by GPU and rank */
	VEC(enum use) by_leaf; /* USE_IDLE until the location's name has been looked at */
};

static enum use use_of_operation(struct lane_builder *builder, uint32_t stack)
{
	enum use *use = vec_slot(&builder->by_leaf, profile_leaf(builder->profile, stack));

	if (*use == USE_IDLE)
		*use = gpu_is_collective(stack_leaf_name(builder->profile, stack)) ? USE_COLLECTIVE
										   : USE_WORK;
	return *use;
}

static void add_sample(struct lane_builder *builder, const struct sample *sample)
{
	const struct profile *profile = builder->profile;
	struct lanes *lanes = builder->lanes;
	const struct gpu *gpu = gpus_find(&lanes->gpus, sample->labels);
	int64_t busy_ns = sample_value(profile, sample, lanes->gpus.time_index);
	int64_t length_ns = busy_ns ?: sample_value(profile, sample, lanes->gpus.idle_index);
	int64_t start_ns = timeline_offset(&builder->timeline, sample->time_ns), end_ns;

	if (!gpu || length_ns <= 0 || __builtin_add_overflow(start_ns, length_ns, &end_ns) ||
	    end_ns <= 0)
		return;
	enum use use = busy_ns ? use_of_operation(builder, sample->stack) : USE_IDLE;
	uint64_t index = gpu - lanes->gpus.list.items;
	uint32_t rank = *gpu->rank ? 0 : label_text(profile, sample->labels, RANK_LABEL);

	start_ns = MAX(start_ns, 0);
	add_use(&lanes->list.items[index], start_ns, end_ns, use);
	if (!rank)
		return;
	index = lanes->gpus.list.count + intmap_number(&builder->parts, index << 32 | rank) - 1;
	if (index == lanes->list.count)
		vec_push(&lanes->list,
			 (struct lane){ gpu, profile_text(profile, rank), .is_part = true });
	add_use(&lanes->list.items[index], start_ns, end_ns, use);
}

static int compare_lanes(const void *left, const void *right)
{
	const struct lane *a = left, *b = right;

	return ORDER(a->gpu, b->gpu) ?: strverscmp(a->rank, b->rank);
}

void lanes_build(const struct profile *profile, struct lanes *lanes)
{
	struct lane_builder builder = { profile, lanes, .timeline = profile_timeline(profile) };
	AUTO_VEC vec_u32 order = { 0 };

	gpus_read(&lanes->gpus, profile);
	vec_for_each(gpu, &lanes->gpus.list)
		vec_push(&lanes->list, (struct lane){ gpu, .rank = gpu->rank });
	lanes->has_times = lanes->list.count && builder.timeline.has_times;
	vec_for_each(span, &profile->spans)
		lanes->has_times &= !span->is_whole;
	if (!lanes->has_times)
		return;
	profile_order_by_time(profile, &order);
	vec_for_each(index, &order)
		add_sample(&builder, &profile->samples.items[*index]);
	vec_sort(&lanes->list, compare_lanes);
	intmap_deinit(&builder.parts);
	vec_free(&builder.by_leaf);
}

void lanes_deinit(struct lanes *lanes)
{
	vec_for_each(lane, &lanes->list) {
		vec_free(&lane->busy);
		vec_free(&lane->working);
	}
	vec_free(&lanes->list);
	gpus_deinit(&lanes->gpus);
}

static int64_t time_before(const busy_list *list, int64_t time_ns)
{
	size_t low = 0, high = list->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (list->items[middle].start_ns < time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return 0;
	const struct busy_stretch *last = &list->items[low - 1];

	return last->before_ns + (MIN(time_ns, last->end_ns) - last->start_ns);
}

/* The time that is in `list`, and not in its part `less`. */
static void write_cells(const char *key, const busy_list *list, const busy_list *less,
			const struct heatmap_grid *grid, struct json *json)
{
	int64_t before_ns = 0;

	json_begin_array(json, key);
	for (size_t cell = 0; cell <= grid->columns * grid->rows; cell++) {
		int64_t edge_ns = (int64_t)heatmap_cell_start(grid, cell);
		int64_t sum_ns = time_before(list, edge_ns) - time_before(less, edge_ns);

		if (cell)
			json_integer(json, NULL, sum_ns - before_ns);
		before_ns = sum_ns;
	}
	json_end_array(json);
}

int lanes_write_json(const struct lanes *lanes, const struct heatmap_grid *grid, FILE *to,
		     struct error *err)
{
	if (lanes->list.count && !lanes->has_times)
		return error_set(err, -ENODATA, "the profile lacks the times of its operations");
	int rc = heatmap_check_grid(grid, MAX_CELLS, err);

	if (rc < 0)
		return rc;
	SCOPED(json_deinit) struct json json;

	json_init(&json, to, false);
	json_begin_object(&json, NULL);
	json_begin_array(&json, "gpus");
	vec_for_each(lane, &lanes->list) {
		json_begin_object(&json, NULL);
		write_cells("busy", &lane->busy, &(busy_list){ 0 }, grid, &json);
		write_cells("collective", &lane->busy, &lane->working, grid, &json);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_end_object(&json);
	return 0;
}
