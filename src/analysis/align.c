#include "analysis/align.h"

#include <math.h>

#include "base/hash.h"
#include "profile/libtype.h"
#include "profile/measure.h"
#include "profile/task.h"

/* How many processes whose names the other profile lacks are compared, heaviest first. */
#define MAX_CANDIDATES 32

/* Two programs are one if this much of their weight is in the same functions. */
#define MIN_LIKENESS 0.5

bool profile_names_processes(const struct profile *profile)
{
	AUTO_FREE struct task *tasks = profile_tasks(profile);

	vec_for_each(sample, &profile->samples)
		if (tasks[sample->labels].comm)
			return true;
	return false;
}

/* The names of a stack's first two frames, or NULL. */
struct stack_start {
	const char *names[2];
};

static struct stack_start *find_starts(const struct profile *profile)
{
	struct stack_start *starts = xcalloc(profile->stacks.count + 1, sizeof(*starts));

	for (uint32_t id = 1; id <= profile->stacks.count; id++) {
		struct stack_node node = profile_stack(profile, id);
		const struct location *location = profile_location(profile, node.location);

		starts[id] = starts[node.caller];
		if (!starts[id].names[1])
			starts[id].names[!!node.caller] =
				profile_text(profile, location_name(profile, location, 0));
	}
	return starts;
}

/* The hashes of the names at one depth of the stacks that have samples. -1 is that of `comm`. */
static void collect_names(const struct profile *profile, int depth, struct intmap *names)
{
	AUTO_FREE struct stack_start *starts = find_starts(profile);
	AUTO_FREE struct task *tasks = profile_tasks(profile);

	vec_for_each(sample, &profile->samples) {
		const char *name = depth < 0 ? profile_text(profile, tasks[sample->labels].comm)
					     : starts[sample->stack].names[depth];

		if (name && *name)
			intmap_put(names, hash_text(name), 1);
	}
}

/* How many samples have a name at one depth that the other profile has at another. */
static size_t count_matches(const struct profile *profile, int depth, const struct profile *other,
			    int other_depth)
{
	AUTO_FREE struct stack_start *starts = find_starts(profile);
	SCOPED(intmap_deinit) struct intmap names = { 0 };
	size_t count = 0;

	collect_names(other, other_depth, &names);
	vec_for_each(sample, &profile->samples) {
		const char *name = starts[sample->stack].names[depth];

		count += name && intmap_get(&names, hash_text(name));
	}
	return count;
}

/* Whether it has only function names, as one from folded stacks does. */
static bool is_plain(const struct profile *profile)
{
	vec_for_each(location, &profile->locations)
		if (location->address || location->line_count != 1)
			return false;
	return !pool_count(&profile->label_sets);
}

static void make_roots_processes(struct profile *profile)
{
	AUTO_FREE struct stack_start *starts = find_starts(profile);
	uint32_t count = profile->stacks.count;
	AUTO_FREE uint32_t *shorter = xcalloc(count + 1, sizeof(*shorter));

	for (uint32_t id = 1; id <= count; id++) {
		struct stack_node node = profile_stack(profile, id);

		if (node.caller)
			shorter[id] =
				profile_push_frame(profile, shorter[node.caller], node.location);
	}
	vec_for_each(sample, &profile->samples) {
		struct task task = UNKNOWN_TASK;

		task.comm = profile_string(profile, starts[sample->stack].names[0] ?: "");
		sample->labels = profile_intern_task(profile, &task);
		sample->stack = shorter[sample->stack];
	}
	profile_merge_equal_samples(profile);
}

static bool starts_with_processes(const struct profile *plain, const struct profile *other)
{
	return count_matches(plain, 0, other, -1) + count_matches(plain, 1, other, 0) >
	       count_matches(plain, 0, other, 0);
}

static void find_processes(struct profile *profile, struct profile *base)
{
	bool ours = is_plain(profile), theirs = is_plain(base);

	if (ours && theirs && !count_matches(profile, 0, base, 0) &&
	    count_matches(profile, 1, base, 1)) {
		make_roots_processes(profile);
		make_roots_processes(base);
	} else if (ours && starts_with_processes(profile, base) &&
		   !(theirs && count_matches(profile, 0, base, 0))) {
		make_roots_processes(profile);
	} else if (theirs && starts_with_processes(base, profile) &&
		   !(ours && count_matches(base, 0, profile, 0))) {
		make_roots_processes(base);
	}
}

struct program {
	uint32_t comm;
	double weight, share;
	struct intmap by_function; /* the weight, by the hash of a leaf's name */
};

typedef VEC(struct program) program_list;

static void program_list_deinit(program_list *programs)
{
	vec_for_each(program, programs)
		intmap_deinit(&program->by_function);
	vec_free(programs);
}

static int heaviest_first(const void *left, const void *right)
{
	const struct program *a = left, *b = right;

	return ORDER(b->weight, a->weight) ?: ORDER(a->comm, b->comm);
}

/* Those whose names the other profile lacks, heaviest first. */
static void list_unpaired(const struct profile *profile, const struct profile *other,
			  program_list *programs)
{
	SCOPED(intmap_deinit) struct intmap others = { 0 }, numbers = { 0 };
	AUTO_FREE struct task *tasks = profile_tasks(profile);
	struct measure measure = measure_default(profile, MEASURE_COUNT);
	double total = 0;

	collect_names(other, -1, &others);
	vec_for_each(sample, &profile->samples) {
		uint32_t comm = tasks[sample->labels].comm;
		int64_t weight = measure_of(&measure, profile, sample);

		weight = weight > 0 ? weight : 0;
		total += (double)weight;
		if (!comm || intmap_get(&others, hash_text(profile_text(profile, comm))))
			continue;
		struct program *program = vec_slot(programs, intmap_number(&numbers, comm) - 1);
		uint64_t key = hash_text(stack_leaf_name(profile, sample->stack));

		program->comm = comm;
		program->weight += (double)weight;
		intmap_put(&program->by_function, key,
			   (intmap_get(&program->by_function, key) + weight) ?: 1);
	}
	vec_for_each(program, programs)
		program->share = total > 0 ? program->weight / total : 0;
	vec_sort(programs, heaviest_first);
}

/* From 0 to 1. The main programs of two profiles are what the user means to compare. */
static double likeness(const struct program *a, const struct program *b)
{
	double common = 0;

	if (a->share > 0.5 && b->share > 0.5)
		return 1;
	intmap_for_each(slot, &a->by_function)
		common += fmin((double)slot->value / fmax(a->weight, 1),
			       (double)intmap_get(&b->by_function, slot->key) / fmax(b->weight, 1));
	return common;
}

static void rename_processes(const struct profile *profile, struct profile *base, text_list *notes)
{
	SCOPED(program_list_deinit) program_list ours = { 0 }, theirs = { 0 };
	SCOPED(intmap_deinit) struct intmap changes = { 0 };

	list_unpaired(profile, base, &ours);
	list_unpaired(base, profile, &theirs);
	for (size_t i = 0; i < ours.count && i < MAX_CANDIDATES; i++) {
		const char *name = profile_text(profile, ours.items[i].comm);
		double best = MIN_LIKENESS;
		uint32_t match = 0;

		for (size_t j = 0; j < theirs.count && j < MAX_CANDIDATES; j++) {
			double found = likeness(&ours.items[i], &theirs.items[j]);

			if (found <= best || intmap_get(&changes, theirs.items[j].comm))
				continue;
			best = found;
			match = theirs.items[j].comm;
		}
		if (!match)
			continue;
		intmap_put(&changes, match, profile_string(base, name));
		vec_push(notes, xasprintf("The base's process %s is compared as %s.",
					  profile_text(base, match), name));
	}
	if (!changes.count)
		return;
	profile_change_labels(base, "comm", &changes);
	/* A main thread has its process's name. */
	profile_change_labels(base, "thread", &changes);
}

static void refine_units(struct profile *profile, const struct profile *other)
{
	for (size_t i = 0; i < profile->sample_types.count; i++) {
		int same = profile_find_type(other, measure_at(profile, i).type);

		if (same >= 0)
			profile_refine_unit(profile, i, measure_at(other, same).unit);
	}
}

void align_profiles(struct profile *profile, struct profile *base, text_list *notes)
{
	refine_units(profile, base);
	refine_units(base, profile);
	find_processes(profile, base);
	rename_processes(profile, base, notes);
}

bool align_omits_processes(const struct profile *profile, const struct view_query *query,
			   const struct profile *base, const struct view_query *base_query)
{
	SCOPED(stack_sums_deinit) struct stack_sums ours = { 0 }, theirs = { 0 };
	SCOPED(intmap_deinit) struct intmap names = { 0 };
	struct error unused;

	if (profile != base)
		return profile_names_processes(profile) != profile_names_processes(base);
	if (!base_query->filter.labels.count ||
	    base_query->filter.labels.items == query->filter.labels.items)
		return false;
	stack_sums_build(profile, query, &ours, &unused);
	stack_sums_build(base, base_query, &theirs, &unused);
	vec_for_each(entry, &ours.stacks)
		intmap_put(&names, entry->comm, 1);
	vec_for_each(entry, &theirs.stacks)
		if (intmap_get(&names, entry->comm))
			return false;
	return true;
}
