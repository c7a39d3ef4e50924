#include "symbol/symbol_options.h"

#include <errno.h>

#include "os/log.h"

#define MAX_NOTES 8

int symbols_open(struct symbol_options *options, bool writes_cache, struct error *err)
{
	const char *cache = options->sources.cache;
	struct stat status;

	if (options->wants_debuginfod) {
		options->sources.debuginfod = &options->debuginfod;
		if (debuginfod_init(&options->debuginfod, options->urls, err) < 0)
			return -EINVAL;
	}
	if (cache && writes_cache)
		return binary_cache_prepare(cache, err);
	if (cache && (stat(cache, &status) < 0 || !S_ISDIR(status.st_mode)))
		return error_set(err, -ENOENT,
				 "there is no binary cache %s. `ctprof archive` makes one", cache);
	return 0;
}

void symbols_deinit(struct symbol_options *options)
{
	debuginfod_deinit(&options->debuginfod);
}

void symbols_complete(struct symbol_options *options, struct binaries *binaries,
		      const struct profile *profile)
{
	if (options->wants_debuginfod)
		say("Asking debuginfod for missing debug files.");
	binaries_complete(binaries, profile, &options->sources);
	symbols_say_server_problem(options);
}

void symbols_say_server_problem(struct symbol_options *options)
{
	if (*options->debuginfod.problem.text)
		say("ctprof: %s", options->debuginfod.problem.text);
	*options->debuginfod.problem.text = '\0';
}

/* Problems are rare, and must not be crowded out by objects that are merely stripped. */
static int problems_first(const void *left, const void *right)
{
	const struct object_note *a = left, *b = right;

	return ORDER(!a->problem, !b->problem) ?:
	       ORDER(b->unnamed_samples, a->unnamed_samples) ?: strcmp(a->path, b->path);
}

void symbols_print_notes(const object_notes *notes, const struct profile *profile)
{
	AUTO_VEC object_notes sorted = { 0 };
	size_t shown_stripped = 0, shown = 0;
	double total = 0;

	if (!notes->count)
		return;
	vec_for_each(note, notes)
		vec_push(&sorted, *note);
	vec_sort(&sorted, problems_first);
	AUTO_FREE int64_t *self = object_notes_self(profile);

	for (size_t id = 0; id <= profile->locations.count; id++)
		total += (double)self[id];
	say("%s", "");
	say("Objects that lack symbols, with the share of samples in their unnamed code:");
	for (size_t i = 0; i < sorted.count; i++) {
		const struct object_note *note = &sorted.items[i];

		if (note->problem ? i >= MAX_NOTES : shown_stripped++ >= MAX_NOTES)
			continue;
		say("  %5.1f%%  %s%s%s", total ? 100 * (double)note->unnamed_samples / total : 0,
		    note->path, note->problem ? ": " : "", note->problem ?: "");
		shown++;
	}
	if (shown < sorted.count)
		say("          and %zu more", sorted.count - shown);
	if (!shown_stripped)
		return;
	say("For their names, install their debug packages (-dbgsym, -debuginfo), add --debuginfod, or");
	say("put unstripped builds in a --binary-cache. `ctprof symbolize` then names this profile anew.");
}
