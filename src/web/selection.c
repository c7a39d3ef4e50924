#include "web/selection.h"

#include <errno.h>

static bool has_made_up_times(const struct dataset *dataset)
{
	vec_for_each(window, &dataset->windows)
		if (!window->has_times)
			return true;
	return false;
}

static bool is_same_type(const struct profile *a, struct value_type in_a, const struct profile *b,
			 struct value_type in_b)
{
	return !strcmp(profile_text(a, in_a.type), profile_text(b, in_b.type)) &&
	       !strcmp(profile_text(a, in_a.unit), profile_text(b, in_b.unit));
}

/* The index in `profile` of a sample type of `other`'s, or -1. */
static int find_same_type(const struct profile *profile, const struct profile *other,
			  struct value_type wanted)
{
	vec_for_each(type, &profile->sample_types)
		if (is_same_type(profile, *type, other, wanted))
			return (int)(type - profile->sample_types.items);
	return -1;
}

static void keep_types(struct profile *profile, const vec_u32 *indexes)
{
	__typeof__(profile->sample_types) types = { 0 };
	__typeof__(profile->values) values = { 0 };
	uint32_t usual = 0;

	vec_for_each(index, indexes) {
		vec_push(&types, profile->sample_types.items[*index]);
		if (profile->sample_types.items[*index].type == profile->default_sample_type)
			usual = profile->default_sample_type;
	}
	vec_for_each(sample, &profile->samples)
		vec_for_each(index, indexes)
			vec_push(&values, profile_values(profile, sample)[*index]);
	vec_free(&profile->sample_types);
	vec_free(&profile->values);
	profile->sample_types = types;
	profile->values = values;
	profile->default_sample_type = usual;
}

/* `part` is of either of the pair. The types get the order of the main one. */
static int keep_common(struct profile *part, const struct datasets *pair, struct error *err)
{
	const struct profile *ours = pair->main.profile, *base = datasets_base(pair)->profile;
	AUTO_VEC vec_u32 indexes = { 0 };

	vec_for_each(type, &ours->sample_types)
		if (find_same_type(base, ours, *type) >= 0)
			vec_push(&indexes, find_same_type(part, ours, *type));
	if (!indexes.count)
		return error_set(err, -EINVAL,
				 "the profile and its base have no sample type in common");
	keep_types(part, &indexes);
	if (!is_same_type(ours, ours->period_type, base, base->period_type)) {
		part->period_type = (struct value_type){ 0 };
		part->period = 0;
	}
	return 0;
}

/* What is rounded off is carried forward, so that small counts keep their total. */
static void scale_values(struct profile *profile, double scale)
{
	for (size_t type = 0; type < profile->sample_types.count; type++) {
		double rest = 0;

		vec_for_each(sample, &profile->samples) {
			int64_t *value = &profile_values(profile, sample)[type];

			if (!*value)
				continue;
			rest += scale * (double)*value;
			*value = round_value(rest);
			rest -= (double)*value;
		}
	}
}

int selection_copy(const struct dataset *dataset, const struct filter *filter,
		   const struct selection_options *options, struct profile **out, struct error *err)
{
	AUTO(profile_free) struct profile *part = NULL;
	int rc = dataset_filter(dataset, dataset->profile, filter, &part, err);

	if (rc < 0)
		return rc;
	if (!options->keeps_times || has_made_up_times(dataset))
		profile_drop_times(part);
	if (options->scale > 0 && options->scale != 1)
		scale_values(part, options->scale);
	if (options->pair)
		rc = keep_common(part, options->pair, err);
	if (rc == 0)
		*out = TAKE(part);
	return rc;
}
