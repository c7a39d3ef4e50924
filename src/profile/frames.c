#include "profile/frames.h"

#include <errno.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/text.h"
#include "profile/libtype.h"

#define MAX_TOTAL_FRAMES 500000000

void frame_table_deinit(struct frame_table *table)
{
	pool_deinit(&table->texts);
	pool_deinit(&table->frames);
	vec_free(&table->by_location);
	vec_free(&table->lists);
}

static uint32_t name_by_address(struct frame_table *table, const struct location *location)
{
	const char *file = location_mapping_name(table->profile, location);
	AUTO_FREE char *name = NULL;

	if (*file && location->address) {
		const struct mapping *mapping = profile_mapping(table->profile, location->mapping);

		name = xasprintf("%s+0x%" PRIx64, path_base(file),
				 location->address - mapping->start + mapping->file_offset);
	} else if (location->address) {
		name = xasprintf("0x%" PRIx64, location->address);
	}
	return pool_intern_text(&table->texts, name ?: "[unknown]");
}

/* A profile counts lines and columns from 1, and a frame of V8's from 0. */
static uint32_t position_of(int64_t number, bool is_v8)
{
	return number > 0 && number <= UINT32_MAX ? number - is_v8 : 0;
}

static void describe(struct frame_table *table, const struct location *location, size_t index,
		     struct frame *frame)
{
	const struct profile *profile = table->profile;
	const struct line *line = profile_line(profile, location, index);
	const struct function *function = profile_function(profile, line->function);
	bool is_v8 = text_starts_with(location_mapping_name(profile, location), V8_MAPPING_PREFIX);

	frame->name = pool_intern_text(
		&table->texts, profile_text(profile, function->name ?: function->system_name));
	frame->file = pool_intern_text(&table->texts, profile_text(profile, function->file));
	frame->line = position_of(function->start_line, is_v8);
	frame->column = line->line == function->start_line ? position_of(line->column, is_v8) : 0;
}

static void add_list(struct frame_table *table, const struct location *location)
{
	AUTO_FREE char *libtype = location_libtype(table->profile, location);
	size_t count = location->line_count ?: 1;

	vec_push(&table->lists, count);
	for (size_t i = count; i-- > 0;) {
		bool is_inlined = i + 1 < count;
		struct frame frame = {
			.libtype =
				pool_intern_text(&table->texts, is_inlined ? "inlined" : libtype),
			.kind = is_inlined ? FRAME_INLINED : location->kind,
		};

		if (location->line_count)
			describe(table, location, i, &frame);
		frame.name = frame.name ?: name_by_address(table, location);
		vec_push(&table->lists, frame_table_intern(table, frame));
	}
}

struct frame_list frame_table_location(struct frame_table *table, uint32_t location)
{
	vec_extend_to(&table->by_location, location + 1);
	if (!table->by_location.items[location]) {
		table->by_location.items[location] = table->lists.count + 1;
		add_list(table, profile_location(table->profile, location));
	}
	const uint32_t *ids = table->lists.items + table->by_location.items[location];

	return (struct frame_list){ ids, ids[-1] };
}

uint32_t frame_table_plain(struct frame_table *table, const char *name, const char *libtype)
{
	struct frame frame = { .name = pool_intern_text(&table->texts, name) };

	frame.libtype = pool_intern_text(&table->texts, libtype);
	return frame_table_intern(table, frame);
}

void frame_table_stack(struct frame_table *table, uint32_t comm, uint32_t stack, vec_u32 *ids)
{
	const struct profile *profile = table->profile;

	ids->count = 0;
	for (; stack; stack = profile_stack(profile, stack).caller) {
		struct frame_list list =
			frame_table_location(table, profile_stack(profile, stack).location);

		for (size_t i = list.count; i-- > 0;)
			vec_push(ids, list.ids[i]);
	}
	if (comm)
		vec_push(ids, frame_table_plain(table, profile_text(profile, comm), ""));
	vec_u32_reverse(ids);
}

uint32_t *stack_depths(const struct profile *profile)
{
	uint32_t *depths = xcalloc(profile->stacks.count + 1, sizeof(*depths));

	for (uint32_t id = 1; id <= profile->stacks.count; id++) {
		struct stack_node node = profile_stack(profile, id);

		depths[id] = depths[node.caller] +
			     (profile_location(profile, node.location)->line_count ?: 1);
	}
	return depths;
}

int frames_check_total(uint64_t total, struct error *err)
{
	if (total <= MAX_TOTAL_FRAMES)
		return 0;
	return error_set(err, -EFBIG,
			 "the stacks come to %" PRIu64 " frames, over the limit of %d. Use "
			 "--max-depth or a filter",
			 total, MAX_TOTAL_FRAMES);
}

int frames_check_nodes(size_t count, struct error *err)
{
	if (count <= MAX_TREE_NODES)
		return 0;
	return error_set(err, -EFBIG,
			 "the call tree is over the limit of %d nodes. Use --max-depth or a filter",
			 MAX_TREE_NODES);
}
