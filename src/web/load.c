#include "web/load.h"

#include <inttypes.h>

#include "analysis/align.h"
#include "base/file.h"
#include "format/window_files.h"
#include "load/notes.h"
#include "profile/metadata.h"

/* Whether there is a folder among the paths, or they are several files named as an agent's are. */
static bool are_windows(char *const *paths, size_t count)
{
	size_t named = 0;

	for (size_t i = 0; i < count; i++) {
		SCOPED(window_file_deinit) struct window_file window = { 0 };

		if (path_is_folder(paths[i]))
			return true;
		named += window_file_parse(path_base(paths[i]), &window);
	}
	return named == count && count > 1;
}

static int merge_window(void *dataset, struct merger *merger, const char *path,
			struct profile **profile, struct error *err)
{
	struct dataset_window window;
	int rc = dataset_make_window(*profile, path_base(path), &window, err);

	rc = rc ?: merger_add(merger, *profile, err);
	if (rc < 0)
		return error_set(err, rc, "cannot put %s on the timeline: %s", path, err->text);
	dataset_add_window(dataset, *profile, path_base(path), window);
	return 0;
}

static void forget_windows(void *dataset)
{
	((struct dataset *)dataset)->windows.count = 0;
}

static int load_windows(char *const *paths, size_t count, struct load_options *options,
			struct dataset *dataset, struct loaded *loaded, struct error *err)
{
	struct load_hooks hooks = { dataset, .merge = merge_window, .restart = forget_windows };
	SCOPED(sources_deinit) struct sources sources = { 0 };
	int rc = sources_list(paths, count, &options->when, &sources, err)
			 ?: load_sources(&sources, options, &hooks, loaded, err);

	dataset_settle_windows(dataset);
	return rc;
}

static char *title_of(char *const *paths, size_t count)
{
	AUTO_FREE char *first = xstrdup(input_name(paths[0]));

	for (size_t length = strlen(first); length > 1 && first[length - 1] == '/'; length--)
		first[length - 1] = '\0';
	return count > 1 ? xasprintf("%s and %zu more", path_base(first), count - 1)
			 : xstrdup(path_base(first));
}

static void note_untimed_files(const struct loaded *loaded, struct dataset *dataset)
{
	bool has_timed_file = false;

	vec_for_each(file, &loaded->files)
		has_timed_file |= file->has_times;
	vec_for_each(file, &loaded->files)
		if (has_timed_file && !file->has_times && file->types.count)
			vec_push(&dataset->untimed_files, xstrdup(path_base(file->name)));
}

static int load_dataset(char *const *paths, size_t count, struct load_options *options,
			struct dataset *dataset, struct loaded *loaded, struct error *err)
{
	int rc = are_windows(paths, count)
			 ? load_windows(paths, count, options, dataset, loaded, err)
			 : load_profiles(paths, count, options, loaded, err);

	if (rc < 0)
		return rc;
	dataset->title = title_of(paths, count);
	vec_for_each(note, &loaded->notes)
		vec_push(&dataset->notes, xstrdup(*note));
	if (loaded->idle_samples)
		vec_push(&dataset->notes,
			 xasprintf("%" PRId64 " idle %s left out; --idle keeps such samples.",
				   loaded->idle_samples,
				   loaded->idle_samples == 1 ? "sample was" : "samples were"));
	if (profile_find_fact(loaded->profile, FACT_MIXED_RATES) &&
	    measure_is_count(measure_default(loaded->profile, MEASURE_WEIGHT).type))
		vec_push(
			&dataset->notes,
			xstrdup("Sampled at different rates; the number of samples is no measure of time."));
	note_untimed_files(loaded, dataset);
	return 0;
}

static int take_profile(struct loaded *loaded, const struct filter *filter, struct dataset *dataset,
			struct error *err)
{
	span_list spans = { 0 };
	int rc = 0;

	/* The first sample may tell when the recording began, and the filter may drop it. */
	profile_list_spans(loaded->profile, &spans);
	vec_free(&loaded->profile->spans);
	loaded->profile->spans = spans;
	/* A copy has nothing of what was left out, which matters in a file that is passed on. */
	if (loaded->has_orphans || !filter_is_empty(filter))
		rc = dataset_filter(dataset, loaded->profile, filter, &dataset->profile, err);
	if (rc < 0)
		return load_name_untimed_file(loaded, rc, err);
	dataset_forget_losses(dataset, loaded->profile, filter);
	if (!(dataset->profile ?: loaded->profile)->samples.count)
		load_explain_emptiness(loaded, filter);
	dataset->profile = dataset->profile ?: TAKE(loaded->profile);
	lanes_build(dataset->profile, &dataset->lanes);
	function_files_init(&dataset->files, dataset->profile);
	return 0;
}

int view_load_datasets(char *const *paths, size_t count, size_t base_count,
		       struct load_options *options, struct datasets *datasets, struct error *err)
{
	SCOPED(loaded_deinit) struct loaded loaded = { 0 }, base = { 0 };
	struct filter base_filter = options->filter;
	int rc = load_dataset(paths + base_count, count - base_count, options, &datasets->main,
			      &loaded, err);

	if (rc < 0)
		return rc;
	if (!base_count) {
		load_mention_unused_patterns(&options->filter.frames, loaded.profile, NULL);
		return take_profile(&loaded, &options->filter, &datasets->main, err);
	}
	/* The base has a clock of its own. */
	base_filter.range = (struct time_range){ 0 };
	options->when = (struct when){ 0 };
	rc = load_dataset(paths, base_count, options, &datasets->base, &base, err);
	if (rc < 0)
		return rc;
	load_mention_unused_patterns(&options->filter.frames, loaded.profile, base.profile);
	if (!load_paths_meet(paths, base_count, paths + base_count, count - base_count))
		align_profiles(loaded.profile, base.profile, &datasets->main.notes);
	datasets->omits_processes =
		profile_names_processes(loaded.profile) != profile_names_processes(base.profile);
	return take_profile(&loaded, &options->filter, &datasets->main, err)
		       ?: take_profile(&base, &base_filter, &datasets->base, err);
}
