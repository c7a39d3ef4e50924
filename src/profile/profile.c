#include "profile/profile.h"

#include "profile/metadata.h"

struct profile *profile_new(void)
{
	return xcalloc(1, sizeof(struct profile));
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;
	pool_deinit(&profile->strings);
	pool_deinit(&profile->functions);
	pool_deinit(&profile->label_sets);
	vec_free(&profile->sample_types);
	vec_free(&profile->mappings);
	vec_free(&profile->locations);
	vec_free(&profile->lines);
	vec_free(&profile->stacks);
	vec_free(&profile->samples);
	vec_free(&profile->values);
	metadata_deinit(profile);
	vec_free(&profile->spans);
	slices_deinit(&profile->slices);
	intmap_deinit(&profile->stack_ids);
	intmap_deinit(&profile->untimed_samples);
	free(profile);
}

uint32_t profile_string(struct profile *profile, const char *text)
{
	return pool_intern_text(&profile->strings, text);
}

size_t profile_add_sample_type(struct profile *profile, const char *type, const char *unit)
{
	struct value_type added = { .type = profile_string(profile, type) };

	added.unit = profile_string(profile, unit);
	size_t index = profile->sample_types.count;

	vec_push(&profile->sample_types, added);
	vec_extend_to(&profile->values, profile->samples.count * (index + 1));
	for (size_t i = profile->samples.count; i-- > 0;) {
		int64_t *values = profile_values(profile, &profile->samples.items[i]);

		memmove(values, profile->values.items + i * index, index * sizeof(*values));
		values[index] = 0;
	}
	return index;
}

uint32_t profile_add_mapping(struct profile *profile, struct mapping mapping)
{
	vec_push(&profile->mappings, mapping);
	return profile->mappings.count;
}

uint32_t profile_add_location(struct profile *profile, struct location location)
{
	vec_push(&profile->locations, location);
	return profile->locations.count;
}

uint32_t profile_intern_function(struct profile *profile, struct function function)
{
	return pool_intern(&profile->functions, &function, sizeof(function));
}

uint32_t profile_intern_labels(struct profile *profile, const struct label *labels, size_t count)
{
	return pool_intern(&profile->label_sets, labels, count * sizeof(*labels));
}

/* A new stack adds a run of nodes that each follow their caller. Those need no index entry. */
uint32_t profile_push_frame(struct profile *profile, uint32_t caller_stack, uint32_t location)
{
	uint64_t key = (uint64_t)caller_stack << 32 | location;

	if (caller_stack < profile->stacks.count) {
		struct stack_node next = profile_stack(profile, caller_stack + 1);

		if (next.caller == caller_stack && next.location == location)
			return caller_stack + 1;
		uint32_t id = intmap_get(&profile->stack_ids, key);

		if (id)
			return id;
		intmap_put(&profile->stack_ids, key, profile->stacks.count + 1);
	}
	vec_push(&profile->stacks, (struct stack_node){ caller_stack, location });
	return profile->stacks.count;
}

void profile_set_lines(struct profile *profile, uint32_t location, const struct line *lines,
		       size_t count)
{
	profile_location(profile, location)->first_line = profile->lines.count;
	profile_location(profile, location)->line_count = count;
	for (size_t i = 0; i < count; i++)
		vec_push(&profile->lines, lines[i]);
}

void profile_set_name(struct profile *profile, uint32_t location, const char *name,
		      const char *system_name)
{
	struct function function = { .name = profile_string(profile, name) };

	function.system_name = profile_string(profile, system_name);
	struct line line = { .function = profile_intern_function(profile, function) };

	profile_set_lines(profile, location, &line, 1);
}

int64_t *profile_add_sample(struct profile *profile, struct sample sample)
{
	uint64_t key = (uint64_t)sample.stack << 32 | sample.labels;
	size_t id = sample.time_ns ? 0 : intmap_get(&profile->untimed_samples, key);

	if (!id) {
		vec_push(&profile->samples, sample);
		id = profile->samples.count;
		vec_extend_to(&profile->values, id * profile->sample_types.count);
		if (!sample.time_ns)
			intmap_put(&profile->untimed_samples, key, id);
	}
	return profile_values(profile, &profile->samples.items[id - 1]);
}

void profile_keep_samples(struct profile *profile, const vec_u32 *indexes)
{
	AUTO_FREE struct sample *samples = profile->samples.items;
	AUTO_FREE int64_t *values = profile->values.items;
	size_t types = profile->sample_types.count;

	memset(&profile->samples, 0, sizeof(profile->samples));
	memset(&profile->values, 0, sizeof(profile->values));
	intmap_deinit(&profile->untimed_samples);
	vec_for_each(index, indexes) {
		int64_t *sums = profile_add_sample(profile, samples[*index]);

		for (size_t i = 0; i < types; i++)
			sums[i] = value_sum(sums[i], values[*index * types + i]);
	}
}

void profile_merge_equal_samples(struct profile *profile)
{
	AUTO_VEC vec_u32 all = { 0 };

	for (uint32_t i = 0; i < profile->samples.count; i++)
		vec_push(&all, i);
	profile_keep_samples(profile, &all);
}

void profile_drop_times(struct profile *profile)
{
	vec_for_each(sample, &profile->samples)
		sample->time_ns = 0;
	profile_merge_equal_samples(profile);
}

int64_t profile_total(const struct profile *profile, size_t index)
{
	int64_t total = 0;

	vec_for_each(sample, &profile->samples)
		total = value_sum(total, profile_values(profile, sample)[index]);
	return total;
}

int profile_find_type(const struct profile *profile, const char *name)
{
	for (size_t i = 0; i < profile->sample_types.count; i++)
		if (!strcmp(profile_text(profile, profile->sample_types.items[i].type), name))
			return (int)i;
	return -1;
}

const struct label *profile_find_label(const struct profile *profile, uint32_t labels,
				       const char *key)
{
	size_t count;
	const struct label *set = profile_labels(profile, labels, &count);

	for (size_t i = 0; set && i < count; i++)
		if (!strcmp(profile_text(profile, set[i].key), key))
			return &set[i];
	return NULL;
}

void profile_change_labels(struct profile *profile, const char *key, const struct intmap *changes)
{
	uint32_t key_id = profile_string(profile, key),
		 set_count = pool_count(&profile->label_sets);
	AUTO_FREE uint32_t *changed = xcalloc(set_count + 1, sizeof(*changed));

	for (uint32_t id = 1; id <= set_count; id++) {
		AUTO_VEC VEC(struct label) copy = { 0 };
		size_t count;
		const struct label *set = profile_labels(profile, id, &count);

		for (size_t i = 0; i < count; i++) {
			struct label label = set[i];

			if (label.key == key_id)
				label.text = intmap_get(changes, label.text) ?: label.text;
			vec_push(&copy, label);
		}
		changed[id] = profile_intern_labels(profile, copy.items, count);
	}
	vec_for_each(sample, &profile->samples)
		sample->labels = changed[sample->labels];
	intmap_deinit(&profile->untimed_samples);
}

uint32_t profile_with_label(struct profile *profile, uint32_t labels, struct label label)
{
	AUTO_VEC VEC(struct label) copy = { 0 };
	size_t count;
	const struct label *set = profile_labels(profile, labels, &count);

	for (size_t i = 0; set && i < count; i++)
		if (set[i].key != label.key)
			vec_push(&copy, set[i]);
	vec_push(&copy, label);
	return profile_intern_labels(profile, copy.items, copy.count);
}

static void put_label(struct profile *profile, const char *key, const char *text, bool replaces)
{
	AUTO_FREE uint32_t *changed =
		xcalloc(pool_count(&profile->label_sets) + 1, sizeof(*changed));
	struct label label = { .key = profile_string(profile, key) };

	label.text = profile_string(profile, text);
	vec_for_each(sample, &profile->samples) {
		const struct label *own =
			replaces ? NULL : profile_find_label(profile, sample->labels, key);

		if (own && own->text)
			continue;
		if (!changed[sample->labels])
			changed[sample->labels] =
				profile_with_label(profile, sample->labels, label);
		sample->labels = changed[sample->labels];
	}
	intmap_deinit(&profile->untimed_samples);
}

void profile_set_label(struct profile *profile, const char *key, const char *text)
{
	put_label(profile, key, text, true);
}

void profile_fill_in_label(struct profile *profile, const char *key, const char *text)
{
	put_label(profile, key, text, false);
}
