#include "web/snapshot_pairs.h"

#include "analysis/table/top.h"

/* All of a profile's functions. Each row's `self` is its number, to find it again once compared. */
static void list_functions(const struct dataset *dataset, enum flavor flavor, struct top *top)
{
	struct frame_table *frames = &top->frames;
	SCOPED(intmap_deinit) struct intmap numbers = { 0 };

	frames->profile = dataset->profile;
	for (uint32_t id = 1; id <= dataset->profile->locations.count; id++)
		frame_table_location(frames, id);
	for (uint32_t id = 1, count = pool_count(&frames->frames); id <= count; id++) {
		uint32_t flavored = flavor_apply(flavor, frames, id).frame;

		if (!flavored)
			continue;
		uint32_t name = frame_table_get(frames, flavored)->name;
		uint32_t file = pool_intern_text(&frames->texts,
						 dataset_file_of(dataset, frames, flavored));

		if (intmap_number(&numbers, (uint64_t)name << 32 | file) > top->rows.count)
			vec_push(&top->rows,
				 (struct top_row){ .text = frame_table_text(frames, name),
						   .file = frame_table_text(frames, file) });
	}
	top_arrange(top);
	vec_for_each(row, &top->rows)
		row->self = row - top->rows.items + 1;
}

static void write_moves(const struct top *side, const struct top *compared, bool is_base,
			struct json *json)
{
	AUTO_FREE const char **files = xcalloc(side->rows.count + 1, sizeof(*files));

	vec_for_each(row, &compared->rows)
		files[is_base ? row->base_self : row->self] = row->file;
	json_begin_array(json, is_base ? "base" : "main");
	vec_for_each(row, &side->rows) {
		/* Namesakes are one row, without a file, where the other side has no files. */
		const char *file = files[row->self] ?: "";

		if (!strcmp(file, row->file))
			continue;
		json_begin_array(json, NULL);
		json_text(json, NULL, row->text);
		json_text(json, NULL, row->file);
		json_text(json, NULL, file);
		json_end_array(json);
	}
	json_end_array(json);
}

void snapshot_pairs_write_json(const struct datasets *datasets, const char *key, struct json *json)
{
	json_begin_object(json, key);
	for (enum flavor flavor = 0; datasets->base.profile && flavor < FLAVOR_COUNT; flavor++) {
		SCOPED(top_deinit) struct top ours = { 0 }, base = { 0 }, compared = { 0 };

		list_functions(&datasets->main, flavor, &ours);
		list_functions(&datasets->main, flavor, &compared);
		list_functions(&datasets->base, flavor, &base);
		top_compare(&compared, &base, 1);
		json_begin_object(json, flavor_names[flavor]);
		write_moves(&ours, &compared, false, json);
		write_moves(&base, &compared, true, json);
		json_end_object(json);
	}
	json_end_object(json);
}
