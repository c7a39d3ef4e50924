#include "web/subject.h"

#include <errno.h>

#include "format/pprof.h"

static void subject_deinit(struct subject *subject)
{
	profile_free(subject->profile);
	free(subject->title);
	text_list_deinit(&subject->notes);
	text_list_deinit(&subject->untimed_files);
	vec_free(&subject->windows);
	pool_deinit(&subject->hosts);
}

void subjects_deinit(struct subjects *subjects)
{
	subject_deinit(&subjects->main);
	subject_deinit(&subjects->base);
}

static uint64_t middle_of(const struct window *window)
{
	return window->start_ns + (window->end_ns - window->start_ns) / 2;
}

int subject_add_window(struct subject *subject, struct profile *profile, const char *host,
		       struct error *err)
{
	struct timeline timeline = profile_timeline(profile);

	if (timeline.start_ns <= 0 || timeline.end_ns <= timeline.start_ns)
		return error_set(err, -EINVAL, "it has no start time, or no duration");
	struct window window = { timeline.start_ns, timeline.end_ns,
				 pool_intern_text(&subject->hosts, host),
				 timeline.has_times && profile->samples.count };

	profile_set_label(profile, HOST_LABEL, host);
	vec_for_each(sample, &profile->samples)
		sample->time_ns = window.has_times ? sample->time_ns : middle_of(&window);
	vec_push(&subject->windows, window);
	return 0;
}

int subject_weigh_windows(const struct subject *subject, const struct view_query *query,
			  int64_t **weights, struct error *err)
{
	const struct profile *profile = subject->profile;
	SCOPED(intmap_deinit) struct intmap by_time = { 0 };
	SCOPED(matcher_deinit) struct matcher matcher;
	int rc = matcher_init(&matcher, profile, &query->filter, err);

	if (rc < 0)
		return rc;
	int64_t *sums = *weights = xcalloc(subject->windows.count, sizeof(*sums));

	vec_for_each(window, &subject->windows)
		if (!window->has_times)
			intmap_put(&by_time, middle_of(window),
				   window - subject->windows.items + 1);
	vec_for_each(sample, &profile->samples) {
		size_t number =
			matcher_takes(&matcher, sample) ? intmap_get(&by_time, sample->time_ns) : 0;

		if (number)
			sums[number - 1] = value_sum(sums[number - 1],
						     measure_of(&query->measure, profile, sample));
	}
	return 0;
}

static bool has_made_up_times(const struct subject *subject)
{
	vec_for_each(window, &subject->windows)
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
static int keep_common(struct profile *part, const struct subjects *pair, struct error *err)
{
	const struct profile *ours = pair->main.profile, *base = subjects_base(pair)->profile;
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

int subject_export(const struct subject *subject, const struct filter *filter,
		   const struct export_options *options, int fd, struct error *err)
{
	AUTO(profile_free) struct profile *part = NULL;
	int rc = filter_apply(subject->profile, filter, &part, err);

	if (rc < 0)
		return rc;
	if (!options->keeps_times || has_made_up_times(subject))
		profile_drop_times(part);
	if (options->pair)
		rc = keep_common(part, options->pair, err);
	return rc ?: pprof_write(part, fd, err);
}
