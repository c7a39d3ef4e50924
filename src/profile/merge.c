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
}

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

static int find_column(struct profile *merged, const char *type, const char *unit,
		       struct column *column, struct error *err)
{
	int index = profile_find_type(merged, type);
	int64_t ours, theirs;

	if (index < 0) {
		*column = (struct column){ profile_add_sample_type(merged, type, unit), 1 };
		return 0;
	}
	const char *our_unit = profile_text(merged, merged->sample_types.items[index].unit);

	if (!compare_units(our_unit, unit, &ours, &theirs))
		return error_set(err, -EINVAL, "it has %s in %s, and an earlier file in %s", type,
				 unit, our_unit);
	if (theirs < ours) {
		merged->sample_types.items[index].unit = profile_string(merged, unit);
		vec_for_each(sample, &merged->samples) {
			int64_t *value = &profile_values(merged, sample)[index];

			*value = scaled(*value, ours / theirs);
		}
	}
	*column = (struct column){ index, theirs > ours ? theirs / ours : 1 };
	return 0;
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

static void merge_samples(struct profile_copier *copier, const struct column *columns)
{
	const struct profile *from = copier->from;

	vec_for_each(sample, &from->samples) {
		const int64_t *values = profile_values(from, sample);
		struct sample copy = *sample;

		copy.stack = profile_copy_stack(copier, sample->stack);
		copy.labels = profile_copy_labels(copier, sample->labels);
		int64_t *sums = profile_add_sample(copier->to, copy);

		for (size_t i = 0; i < from->sample_types.count; i++)
			sums[columns[i].index] = value_sum(sums[columns[i].index],
							   scaled(values[i], columns[i].factor));
	}
}

int merger_add(struct merger *merger, const struct profile *profile, struct error *err)
{
	AUTO_FREE struct column *columns = xcalloc(profile->sample_types.count, sizeof(*columns));
	struct profile *merged = merger->merged = merger->merged ?: profile_new();

	for (size_t i = 0; i < profile->sample_types.count; i++) {
		struct value_type type = profile->sample_types.items[i];
		int rc = find_column(merged, profile_text(profile, type.type),
				     profile_text(profile, type.unit), &columns[i], err);

		if (rc < 0)
			return rc;
	}
	SCOPED(profile_copier_deinit) struct profile_copier copier;

	profile_copier_init(&copier, merged, profile);
	copier.shared = &merger->locations;
	merge_header(&copier);
	merge_times(merger, profile);
	merge_samples(&copier, columns);
	for (uint32_t id = 1; id <= profile->slices.tracks.count; id++)
		slices_copy_track(&merged->slices, &profile->slices, id);
	vec_for_each(slice, &profile->slices.list)
		slices_copy(&merged->slices, &profile->slices, slice);
	return 0;
}

struct profile *merger_finish(struct merger *merger)
{
	struct profile *merged = TAKE(merger->merged) ?: profile_new();

	merged->time_ns = merger->start_ns;
	merged->duration_ns = merger->summed_ns;
	if (!merger->lacks_times) {
		merged->duration_ns = (int64_t)((uint64_t)merger->end_ns - merger->start_ns);
		profile_sort_by_time(merged);
	}
	return merged;
}
