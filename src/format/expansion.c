#include "format/expansion.h"

#include <errno.h>

#include "format/import.h"
#include "profile/frames.h"

#define MAX_STACK_TEXT ((uint64_t)256 << 20)
#define MAX_ALL_TEXT ((uint64_t)4 << 30)

static int check_depth(const struct profile *profile, struct error *err)
{
	AUTO_FREE uint32_t *depths = stack_depths(profile);

	for (uint32_t id = 1; id <= profile->stacks.count; id++)
		if (depths[id] > MAX_STACK_DEPTH)
			return error_set(err, -EFBIG,
					 "a stack is deeper than the limit of %d frames",
					 MAX_STACK_DEPTH);
	return 0;
}

static uint64_t length_of(const struct profile *profile, uint32_t string)
{
	return pool_get(&profile->strings, string).size;
}

static uint64_t location_text(const struct profile *profile, const struct location *location)
{
	uint32_t mapping = location->mapping;
	uint64_t size = mapping ? length_of(profile, profile_mapping(profile, mapping)->file) : 0;

	for (size_t i = 0; i < location->line_count; i++) {
		const struct function *function =
			profile_function(profile, profile_line(profile, location, i)->function);

		size += length_of(profile, function->name ?: function->system_name) +
			length_of(profile, function->file);
	}
	return size;
}

static uint64_t other_text(const struct profile *profile)
{
	uint64_t size = 0;

	vec_for_each(mapping, &profile->mappings)
		size += length_of(profile, mapping->file) + length_of(profile, mapping->build_id);
	vec_for_each(comment, &profile->comments)
		size += length_of(profile, *comment);
	for (uint32_t id = 1; id <= pool_count(&profile->label_sets); id++) {
		size_t count;
		const struct label *labels = profile_labels(profile, id, &count);

		for (size_t i = 0; i < count; i++)
			size += length_of(profile, labels[i].key) +
				length_of(profile, labels[i].text);
	}
	return size;
}

/* `texts` is by location, and none is over `longest`. */
static bool has_long_stack(const struct profile *profile, const uint64_t *texts, uint64_t longest)
{
	if (longest <= MAX_STACK_TEXT / MAX_STACK_DEPTH)
		return false;
	AUTO_FREE uint64_t *sizes = xcalloc(profile->stacks.count + 1, sizeof(*sizes));

	for (uint32_t id = 1; id <= profile->stacks.count; id++) {
		struct stack_node node = profile_stack(profile, id);

		sizes[id] = sizes[node.caller] + texts[node.location];
		if (sizes[id] > MAX_STACK_TEXT)
			return true;
	}
	return false;
}

static int check_texts(const struct profile *profile, struct error *err)
{
	AUTO_FREE uint64_t *texts = xcalloc(profile->locations.count + 1, sizeof(*texts));
	uint64_t size = other_text(profile), longest = 0;

	for (uint32_t id = 1; id <= profile->locations.count; id++) {
		texts[id] = location_text(profile, profile_location(profile, id));
		size += texts[id];
		longest = texts[id] > longest ? texts[id] : longest;
	}
	if (size > MAX_ALL_TEXT)
		return error_set(err, -EFBIG,
				 "its names, counted at each use, are over the limit of 4 GB");
	if (has_long_stack(profile, texts, longest))
		return error_set(err, -EFBIG, "a stack's names are over the limit of 256 MB");
	return 0;
}

int expansion_check(const struct profile *profile, struct error *err)
{
	return check_depth(profile, err) ?: check_texts(profile, err);
}
