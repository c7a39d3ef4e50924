#include "analysis/table/grouping.h"

#define LABEL_PREFIX "label:"

static const char *const names[] = {
	[BY_FUNCTION] = "function",
	[BY_LINE] = "line",
	[BY_FILE] = "file",
	[BY_OBJECT] = "object",
};

struct grouping grouping_of(const char *key)
{
	for (enum group_by by = 0; by < ARRAY_SIZE(names); by++)
		if (!strcmp(key, names[by]))
			return (struct grouping){ .by = by };
	key += text_starts_with(key, LABEL_PREFIX) ? strlen(LABEL_PREFIX) : 0;
	return (struct grouping){ BY_LABEL, .label = key };
}

const char *grouping_name(const struct grouping *grouping)
{
	return grouping->by == BY_LABEL ? grouping->label : names[grouping->by];
}

void profile_list_label_keys(const struct profile *profile, struct pool *keys)
{
	AUTO_FREE bool *is_used = xcalloc(pool_count(&profile->label_sets) + 1, sizeof(*is_used));

	vec_for_each(sample, &profile->samples)
		is_used[sample->labels] = true;
	for (uint32_t id = 1; id <= pool_count(&profile->label_sets); id++) {
		size_t count;
		const struct label *labels = profile_labels(profile, id, &count);

		for (size_t i = 0; is_used[id] && i < count; i++)
			pool_intern_text(keys, profile_text(profile, labels[i].key));
	}
}

int grouping_check(const struct grouping *grouping, const struct profile *profile,
		   const struct profile *base, struct error *err)
{
	SCOPED(pool_deinit) struct pool keys = { 0 };

	if (grouping->by != BY_LABEL || !profile->samples.count)
		return 0;
	profile_list_label_keys(profile, &keys);
	if (base)
		profile_list_label_keys(base, &keys);
	if (pool_find_text(&keys, grouping->label))
		return 0;
	error_format(
		err,
		"no sample has the label \"%.100s\". The keys are function, line, file, object",
		grouping->label);
	for (uint32_t id = 1; id <= pool_count(&keys); id++)
		error_format(err, "%s, %s", err->text, pool_text(&keys, id));
	return -ENOENT;
}
