#include "profile/measure.h"

#include <errno.h>
#include <strings.h>

#include "base/text.h"

#define COUNT_SUFFIX "_samples"

struct measure measure_at(const struct profile *profile, size_t index)
{
	struct value_type type = profile->sample_types.items[index];

	return (struct measure){ index, 1, profile_text(profile, type.type),
				 profile_text(profile, type.unit) };
}

bool measure_is_used(const struct profile *profile, size_t index)
{
	vec_for_each(sample, &profile->samples)
		if (profile_values(profile, sample)[index])
			return true;
	return false;
}

bool measure_is_count(const char *type)
{
	return !strcmp(type, "samples") || text_ends_with(type, COUNT_SUFFIX);
}

int64_t measure_all_counts(const struct profile *profile, const struct sample *sample)
{
	int64_t count = 0;

	for (size_t i = 0; i < profile->sample_types.count; i++)
		if (measure_is_count(measure_at(profile, i).type))
			count = value_sum(count, profile_values(profile, sample)[i]);
	return count;
}

/* Higher for what is more surely the count that people mean. */
static int rank_as_count(const struct profile *profile, size_t index)
{
	struct measure measure = measure_at(profile, index);
	bool is_plain = !strcmp(measure.type, "samples");

	if (measure_is_count(measure.type))
		return 2 + is_plain + 2 * measure_is_used(profile, index);
	return !strcmp(measure.unit, "count");
}

static struct measure default_weight(const struct profile *profile)
{
	int named = profile_find_type(profile, profile_text(profile, profile->default_sample_type));

	return measure_at(profile, named < 0 ? profile->sample_types.count - 1 : (size_t)named);
}

static struct measure default_count(const struct profile *profile)
{
	struct measure best = default_weight(profile);
	int best_rank = 0;

	for (size_t i = 0; i < profile->sample_types.count; i++) {
		uint32_t named = profile->default_count_type;

		if (named && named != profile->sample_types.items[i].type)
			continue;
		int rank = rank_as_count(profile, i);

		best = named || rank > best_rank ? measure_at(profile, i) : best;
		best_rank = rank > best_rank ? rank : best_rank;
	}
	struct value_type type = profile->sample_types.items[best.index];

	/* Without any count, one follows from the time and the sampling period. */
	if (!best_rank && profile->period > 1 && unit_in_nanoseconds(best.unit) &&
	    type.type == profile->period_type.type && type.unit == profile->period_type.unit)
		return (struct measure){ best.index, profile->period, "samples", "count" };
	return best;
}

struct measure measure_default(const struct profile *profile, enum measure_default kind)
{
	/* Without types there are no samples to measure. */
	if (!profile->sample_types.count)
		return (struct measure){ 0, 1, "samples", "count" };
	return (kind == MEASURE_COUNT ? default_count : default_weight)(profile);
}

int measure_choose(const struct profile *profile, const char *name, enum measure_default fallback,
		   struct measure *measure, struct error *err)
{
	int index = name ? profile_find_type(profile, name) : -1;

	if (index >= 0) {
		*measure = measure_at(profile, index);
		return 0;
	}
	/* The count that follows from a period is no type of the profile's, but has a name. */
	*measure = measure_default(profile, name ? MEASURE_COUNT : fallback);
	if (!name || !strcmp(name, measure->type))
		return 0;
	error_format(err, "there is no sample type \"%s\". The profile has", name);
	for (size_t i = 0; i < profile->sample_types.count; i++)
		error_format(err, "%s%s %s", err->text, i ? "," : "", measure_at(profile, i).type);
	return -ENOENT;
}

int measure_weight_index(const struct profile *profile, const struct measure *measure)
{
	if (!strcmp(measure->type, "samples"))
		return profile_find_type(profile, "cpu");
	if (!text_ends_with(measure->type, COUNT_SUFFIX))
		return -1;
	AUTO_FREE char *event =
		xstrndup(measure->type, strlen(measure->type) - strlen(COUNT_SUFFIX));

	return profile_find_type(profile, event);
}

struct unit {
	const char *name, *symbol;
	int64_t size;
};

static int64_t find_unit(const struct unit *units, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++) {
		size_t length = strlen(units[i].name);

		if (!strcasecmp(name, units[i].symbol) ||
		    (!strncasecmp(name, units[i].name, length) &&
		     (!name[length] || !strcmp(name + length, "s"))))
			return units[i].size;
	}
	return 0;
}

int64_t unit_in_nanoseconds(const char *unit)
{
	static const struct unit units[] = {
		{ "nanosecond", "ns", 1 },
		{ "microsecond", "us", 1000 },
		{ "millisecond", "ms", 1000000 },
		{ "second", "s", 1000000000 },
	};

	return find_unit(units, ARRAY_SIZE(units), unit);
}

int64_t unit_in_bytes(const char *unit)
{
	static const struct unit units[] = {
		{ "byte", "b", 1 },
		{ "kilobyte", "kb", 1 << 10 },
		{ "megabyte", "mb", 1 << 20 },
		{ "gigabyte", "gb", 1 << 30 },
	};

	return find_unit(units, ARRAY_SIZE(units), unit);
}
