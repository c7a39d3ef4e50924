#include "profile/merge.h"

#include <errno.h>

#include "profile/copy.h"
#include "profile/measure.h"
#include "profile/timeline.h"

/* Where the values of one type of a source go. */
struct column {
	size_t index;
	int64_t factor;
};

void merger_deinit(struct merger *merger)
{
	profile_free(merger->merged);
	location_index_deinit(&merger->locations);
	vec_free(&merger->votes);
	vec_free(&merger->derived);
}

/* It wraps around, as value_sum() does. */
static int64_t scaled(int64_t value, int64_t factor)
{
	return (int64_t)((uint64_t)value * (uint64_t)factor);
}

/* Their sizes in a common unit. Returns false if there is none. */
static bool compare_units(const char *a, const char *b, int64_t *size_a, int64_t *size_b)
{
	bool are_counts = (!strcmp(a, "count") && !strcmp(b, "samples")) ||
			  (!strcmp(a, "samples") && !strcmp(b, "count"));

	*size_a = *size_b = 1;
	if (!strcmp(a, b) || are_counts)
		return true;
	__auto_type size_of = unit_in_nanoseconds(a) ? unit_in_nanoseconds : unit_in_bytes;

	*size_a = size_of(a);
	*size_b = size_of(b);
	return *size_a && *size_b;
}

static const char *unit_at(const struct profile *profile, size_t index)
{
	return profile_text(profile, profile->sample_types.items[index].unit);
}

/* A profile can also be at odds with itself, by having a type twice. */
static int check_units(const struct profile *merged, const struct profile *profile,
		       struct error *err)
{
	for (size_t i = 0; i < profile->sample_types.count; i++) {
		const char *type = profile_text(profile, profile->sample_types.items[i].type);
		const struct profile *first =
			profile_find_type(merged, type) < 0 ? profile : merged;
		const char *first_unit = unit_at(first, profile_find_type(first, type));
		int64_t ours, theirs;

		if (!compare_units(first_unit, unit_at(profile, i), &ours, &theirs))
			return error_set(err, -EINVAL, "it has %s in %s, and %s in %s", type,
					 unit_at(profile, i),
					 first == merged ? "an earlier file" : "also", first_unit);
	}
	return 0;
}

/* For a type that has passed check_units(). */
static struct column make_column(struct profile *merged, const char *type, const char *unit)
{
	int index = profile_find_type(merged, type);
	int64_t ours, theirs;

	if (index < 0)
		return (struct column){ profile_add_sample_type(merged, type, unit), 1 };
	compare_units(unit_at(merged, index), unit, &ours, &theirs);
	if (theirs < ours) {
		merged->sample_types.items[index].unit = profile_string(merged, unit);
		vec_for_each(sample, &merged->samples) {
			int64_t *value = &profile_values(merged, sample)[index];

			*value = scaled(*value, ours / theirs);
		}
	}
	return (struct column){ index, theirs > ours ? theirs / ours : 1 };
}

static void merge_period(struct profile_copier *copier)
{
	const struct profile *from = copier->from;
	struct profile *to = copier->to;
	struct value_type type = { profile_copy_string(copier, from->period_type.type),
				   profile_copy_string(copier, from->period_type.unit) };
	int64_t ours = 1, theirs = 1;
	bool are_alike = type.type == to->period_type.type &&
			 compare_units(profile_text(to, to->period_type.unit),
				       profile_text(to, type.unit), &ours, &theirs);

	if ((!to->period && !to->period_type.type) ||
	    (are_alike && scaled(from->period, theirs) > scaled(to->period, ours))) {
		to->period_type = type;
		to->period = from->period;
	}
}

static void merge_header(struct profile_copier *copier)
{
	const struct profile *from = copier->from;
	struct profile *to = copier->to;

	merge_period(copier);
	vec_for_each(comment, &from->comments)
		vec_push(&to->comments, profile_copy_string(copier, *comment));
	to->default_sample_type =
		to->default_sample_type ?: profile_copy_string(copier, from->default_sample_type);
	to->drop_frames = to->drop_frames ?: profile_copy_string(copier, from->drop_frames);
	to->keep_frames = to->keep_frames ?: profile_copy_string(copier, from->keep_frames);
	to->doc_url = to->doc_url ?: profile_copy_string(copier, from->doc_url);
}

static void merge_times(struct merger *merger, const struct profile *profile)
{
	struct timeline timeline = profile_timeline(profile);

	merger->lacks_times |= !timeline.has_times;
	merger->summed_ns = value_sum(merger->summed_ns, profile->duration_ns);
	if (!timeline.start_ns && (!timeline.has_times || !timeline.end_ns))
		return;
	if (!merger->has_start || timeline.start_ns < merger->start_ns)
		merger->start_ns = timeline.start_ns;
	if (!merger->has_start || timeline.end_ns > merger->end_ns)
		merger->end_ns = timeline.end_ns;
	merger->has_start = true;
}

static void take_votes(struct merger *merger, const struct profile *profile,
		       const struct column *columns)
{
	struct measure count = measure_default(profile, MEASURE_COUNT);
	struct measure weight = measure_default(profile, MEASURE_WEIGHT);

	for (size_t i = 0; i < profile->sample_types.count; i++) {
		struct type_votes *votes = vec_slot(&merger->votes, columns[i].index);

		if (!measure_is_used(profile, i))
			continue;
		votes->users++;
		votes->defaults[MEASURE_COUNT] += i == count.index;
		votes->defaults[MEASURE_WEIGHT] += i == weight.index;
		merger->derived_inputs += i == count.index && count.divisor > 1;
	}
}

static void merge_samples(struct merger *merger, struct profile_copier *copier,
			  const struct column *columns)
{
	const struct profile *from = copier->from;
	struct measure count = measure_default(from, MEASURE_COUNT);

	vec_for_each(sample, &from->samples) {
		const int64_t *values = profile_values(from, sample);
		struct sample copy = *sample;

		copy.stack = profile_copy_stack(copier, sample->stack);
		copy.labels = profile_copy_labels(copier, sample->labels);
		int64_t *sums = profile_add_sample(copier->to, copy);

		for (size_t i = 0; i < from->sample_types.count; i++)
			sums[columns[i].index] = value_sum(sums[columns[i].index],
							   scaled(values[i], columns[i].factor));
		if (count.divisor <= 1)
			continue;
		size_t index = profile_sample_index(copier->to, sums);
		int64_t *derived = vec_slot(&merger->derived, index);

		*derived = value_sum(*derived, measure_of(&count, from, sample));
	}
}

int merger_add(struct merger *merger, const struct profile *profile, struct error *err)
{
	AUTO_FREE struct column *columns = xcalloc(profile->sample_types.count, sizeof(*columns));
	struct profile *merged = merger->merged = merger->merged ?: profile_new();
	int rc = check_units(merged, profile, err);

	if (rc < 0) {
		merger->refused++;
		return rc;
	}
	merger->added++;
	for (size_t i = 0; i < profile->sample_types.count; i++)
		columns[i] = make_column(merged,
					 profile_text(profile, profile->sample_types.items[i].type),
					 unit_at(profile, i));
	SCOPED(profile_copier_deinit) struct profile_copier copier;

	profile_copier_init(&copier, merged, profile);
	copier.shared = &merger->locations;
	merge_header(&copier);
	merge_times(merger, profile);
	merge_samples(merger, &copier, columns);
	take_votes(merger, profile, columns);
	slices_merge(&merged->slices, &profile->slices);
	return 0;
}

int merger_check_majority(const struct merger *merger, struct error *err)
{
	if (!merger->refused || merger->refused < merger->added)
		return 0;
	return error_set(err, -EINVAL,
			 "%zu of %zu profiles cannot be merged, since their units are not those of "
			 "an earlier one. Remove the odd ones, or choose a time without them",
			 merger->refused, merger->refused + merger->added);
}

static void add_derived_counts(struct merger *merger, struct profile *merged)
{
	int index = profile_find_type(merged, "samples");

	if (index < 0)
		return;
	for (size_t i = 0; i < merger->derived.count; i++) {
		int64_t *count = &profile_values(merged, &merged->samples.items[i])[index];

		*count = value_sum(*count, merger->derived.items[i]);
	}
	struct type_votes *votes = vec_slot(&merger->votes, index);

	votes->users += merger->derived_inputs;
	votes->defaults[MEASURE_COUNT] += merger->derived_inputs;
}

/* Above 0 if `a` makes the better default. The order of the profiles plays no part. */
static int compare_types(const struct merger *merger, enum measure_default kind, struct measure a,
			 struct measure b)
{
	const struct type_votes *ours = &merger->votes.items[a.index];
	const struct type_votes *theirs = &merger->votes.items[b.index];
	int order = ORDER(ours->users, theirs->users);

	order = order ?: ORDER(ours->defaults[kind], theirs->defaults[kind]);
	order = order ?: ORDER(!strcmp(a.type, "samples"), !strcmp(b.type, "samples"));
	order = order ?: ORDER(measure_is_count(a.type), measure_is_count(b.type));
	return order ?: strcmp(b.type, a.type);
}

static void elect_default(const struct merger *merger, struct profile *merged,
			  enum measure_default kind, uint32_t *type)
{
	size_t usual = measure_default(merged, kind).index, best = usual;

	for (size_t i = 0; i < merger->votes.count; i++)
		if (merger->votes.items[i].users &&
		    compare_types(merger, kind, measure_at(merged, i), measure_at(merged, best)) >
			    0)
			best = i;
	if (best != usual)
		*type = merged->sample_types.items[best].type;
}

struct profile *merger_finish(struct merger *merger)
{
	struct profile *merged = TAKE(merger->merged) ?: profile_new();

	add_derived_counts(merger, merged);
	elect_default(merger, merged, MEASURE_WEIGHT, &merged->default_sample_type);
	elect_default(merger, merged, MEASURE_COUNT, &merged->default_count_type);
	merged->time_ns = merger->start_ns;
	merged->duration_ns = merger->summed_ns;
	if (!merger->lacks_times) {
		merged->duration_ns = (int64_t)((uint64_t)merger->end_ns - merger->start_ns);
		profile_sort_by_time(merged);
	}
	return merged;
}
