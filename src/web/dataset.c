#include "web/dataset.h"

#include <errno.h>

#include "analysis/comparison.h"
#include "format/window_files.h"

static void dataset_deinit(struct dataset *dataset)
{
	lanes_deinit(&dataset->lanes);
	profile_free(dataset->profile);
	free(dataset->title);
	text_list_deinit(&dataset->notes);
	text_list_deinit(&dataset->untimed_files);
	vec_free(&dataset->windows);
	pool_deinit(&dataset->hosts);
}

void datasets_deinit(struct datasets *datasets)
{
	dataset_deinit(&datasets->main);
	dataset_deinit(&datasets->base);
}

double datasets_base_scale(const struct datasets *datasets)
{
	const struct profile *profile = datasets->main.profile,
			     *base = datasets_base(datasets)->profile;
	struct view_query query = { .measure = measure_default(profile, MEASURE_WEIGHT) };
	struct view_query base_query = { 0 };
	struct error unused;

	if (measure_choose(base, query.measure.type, MEASURE_WEIGHT, &base_query.measure, &unused) <
		    0 ||
	    strcmp(query.measure.unit, base_query.measure.unit) != 0)
		return 0;
	struct comparison comparison = { .ours = comparison_side_of(profile, &query, 0),
					 .base = comparison_side_of(base, &base_query, 0) };

	comparison.by = comparison_default(&comparison);
	return comparison_scale(&comparison);
}

static uint64_t middle_of(const struct dataset_window *window)
{
	return window->start_ns + (window->end_ns - window->start_ns) / 2;
}

int dataset_make_window(struct profile *profile, const char *file_name,
			struct dataset_window *window, struct error *err)
{
	SCOPED(window_file_deinit) struct window_file file = { 0 };
	struct timeline timeline = profile_timeline(profile);

	if (timeline.start_ns <= 0 || timeline.end_ns <= timeline.start_ns)
		return error_set(err, -EINVAL, "it has no start time, or no duration");
	*window =
		(struct dataset_window){ timeline.start_ns, timeline.end_ns,
					 .has_times = timeline.has_times && profile->samples.count,
					 .is_empty = !profile->samples.count };
	if (window_file_parse(file_name, &file))
		profile_set_label(profile, HOST_LABEL, file.host);
	else
		profile_fill_in_label(profile, HOST_LABEL, file_name);
	profile->spans.count = 0;
	vec_push(&profile->spans,
		 (struct time_span){ window->start_ns, window->end_ns,
				     .is_whole = !window->has_times && !window->is_empty });
	vec_for_each(sample, &profile->samples)
		sample->time_ns = window->has_times ? sample->time_ns : middle_of(window);
	return 0;
}

static void add_for_host(struct dataset *dataset, struct dataset_window window, const char *host)
{
	window.host = pool_intern_text(&dataset->hosts, host);
	vec_push(&dataset->windows, window);
}

void dataset_add_window(struct dataset *dataset, const struct profile *profile,
			const char *file_name, struct dataset_window window)
{
	SCOPED(window_file_deinit) struct window_file file = { 0 };
	SCOPED(intmap_deinit) struct intmap seen = { 0 };
	bool is_agents = window_file_parse(file_name, &file);

	if (is_agents || window.is_empty)
		return add_for_host(dataset, window, is_agents ? file.host : file_name);
	AUTO_FREE struct task *tasks = profile_tasks(profile);

	vec_for_each(sample, &profile->samples) {
		uint32_t host = tasks[sample->labels].host;

		if (!intmap_get(&seen, host))
			add_for_host(dataset, window, profile_text(profile, host));
		intmap_put(&seen, host, 1);
	}
}

void dataset_settle_windows(struct dataset *dataset)
{
	bool has_times = false;

	vec_for_each(window, &dataset->windows) {
		if (!window->has_times && !window->is_empty)
			return;
		has_times |= window->has_times;
	}
	vec_for_each(window, &dataset->windows)
		window->has_times = has_times;
}

int dataset_weigh_windows(const struct dataset *dataset, const struct view_query *query,
			  int64_t **weights, struct error *err)
{
	const struct profile *profile = dataset->profile;
	SCOPED(intmap_deinit) struct intmap by_time = { 0 };
	SCOPED(matcher_deinit) struct matcher matcher;
	int rc = matcher_init(&matcher, profile, &query->filter, err);

	if (rc < 0)
		return rc;
	int64_t *sums = *weights = xcalloc(dataset->windows.count, sizeof(*sums));

	vec_for_each(window, &dataset->windows)
		if (!window->has_times)
			intmap_put(&by_time, middle_of(window),
				   window - dataset->windows.items + 1);
	vec_for_each(sample, &profile->samples) {
		size_t number =
			matcher_takes(&matcher, sample) ? intmap_get(&by_time, sample->time_ns) : 0;

		if (number)
			sums[number - 1] = value_sum(sums[number - 1],
						     measure_of(&query->measure, profile, sample));
	}
	return 0;
}
