#include "analysis/prune.h"

#include "base/text.h"
#include "profile/libtype.h"
#include "profile/measure.h"
#include "profile/metadata.h"
#include "profile/task.h"

#define TOO_DEEP INCOMPLETE_PREFIX "deeper than --max-depth]"

static const char *leaf_name(const struct profile *profile, uint32_t stack)
{
	if (!stack)
		return "";
	return location_leaf_name(profile, profile_location(profile, profile_leaf(profile, stack)));
}

static bool is_v8_idle(const char *name)
{
	return *name == '(' && (!strcmp(name, "(idle)") || !strcmp(name, "(program)"));
}

int64_t prune_idle(struct profile *profile, bool has_v8_frames)
{
	AUTO_FREE struct task *tasks = profile_tasks(profile);
	AUTO_VEC vec_u32 kept = { 0 };
	int64_t dropped = 0;

	vec_for_each(sample, &profile->samples) {
		if (tasks[sample->labels].pid == 0 ||
		    (has_v8_frames && is_v8_idle(leaf_name(profile, sample->stack))))
			dropped = value_sum(dropped, measure_all_counts(profile, sample));
		else
			vec_push(&kept, sample - profile->samples.items);
	}
	if (kept.count < profile->samples.count)
		profile_keep_samples(profile, &kept);
	return dropped;
}

struct cutter {
	struct profile *profile;
	uint32_t depth, marker;
	vec_u32 locations;
};

static uint32_t cut_stack(struct cutter *cutter, uint32_t stack)
{
	struct profile *profile = cutter->profile;
	uint32_t rest = stack;

	for (cutter->locations.count = 0; rest && cutter->locations.count < cutter->depth;
	     rest = profile_stack(profile, rest).caller)
		vec_push(&cutter->locations, profile_stack(profile, rest).location);
	if (!rest || (!profile_stack(profile, rest).caller &&
		      text_starts_with(leaf_name(profile, rest), INCOMPLETE_PREFIX)))
		return stack;
	if (!cutter->marker) {
		cutter->marker = profile_add_location(profile, (struct location){ 0 });
		profile_set_name(profile, cutter->marker, TOO_DEEP, TOO_DEEP);
	}
	stack = profile_push_frame(profile, 0, cutter->marker);
	while (cutter->locations.count)
		stack = profile_push_frame(profile, stack,
					   cutter->locations.items[--cutter->locations.count]);
	return stack;
}

bool prune_depth(struct profile *profile, uint32_t depth)
{
	AUTO_FREE uint32_t *cut = xcalloc(profile->stacks.count + 1, sizeof(*cut));
	struct cutter cutter = { .profile = profile, .depth = depth };

	vec_for_each(sample, &profile->samples) {
		cut[sample->stack] = cut[sample->stack] ?: cut_stack(&cutter, sample->stack);
		sample->stack = cut[sample->stack];
	}
	vec_free(&cutter.locations);
	if (cutter.marker)
		profile_merge_equal_samples(profile);
	return cutter.marker;
}
