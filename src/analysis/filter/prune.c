#include "analysis/filter/prune.h"

#include "base/text.h"
#include "profile/libtype.h"
#include "profile/measure.h"
#include "profile/task.h"
#include "profile/timeline.h"

#define TOO_DEEP INCOMPLETE_PREFIX "deeper than --max-depth]"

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
		    (has_v8_frames && is_v8_idle(stack_leaf_name(profile, sample->stack))))
			dropped = value_sum(dropped, measure_all_counts(profile, sample));
		else
			vec_push(&kept, sample - profile->samples.items);
	}
	if (kept.count == profile->samples.count)
		return 0;
	span_list spans = { 0 };

	/* The first sample may be all that tells when the recording began. */
	profile_list_spans(profile, &spans);
	vec_free(&profile->spans);
	profile->spans = spans;
	profile_keep_samples(profile, &kept);
	return dropped;
}

/* `marker` is the root's location, which it adds when it first cuts. `kept` is scratch. */
static uint32_t cut_stack(struct profile *profile, uint32_t stack, uint32_t depth, uint32_t *marker,
			  vec_u32 *kept)
{
	uint32_t rest = stack;

	for (kept->count = 0; rest && kept->count < depth;
	     rest = profile_stack(profile, rest).caller)
		vec_push(kept, profile_stack(profile, rest).location);
	if (!rest || (!profile_stack(profile, rest).caller &&
		      text_starts_with(stack_leaf_name(profile, rest), INCOMPLETE_PREFIX)))
		return stack;
	if (!*marker) {
		*marker = profile_add_location(profile, (struct location){ 0 });
		profile_set_name(profile, *marker, TOO_DEEP, TOO_DEEP);
	}
	stack = profile_push_frame(profile, 0, *marker);
	while (kept->count)
		stack = profile_push_frame(profile, stack, kept->items[--kept->count]);
	return stack;
}

bool prune_depth(struct profile *profile, uint32_t depth)
{
	AUTO_FREE uint32_t *cut = xcalloc(profile->stacks.count + 1, sizeof(*cut));
	AUTO_VEC vec_u32 kept = { 0 };
	uint32_t marker = 0;

	vec_for_each(sample, &profile->samples) {
		cut[sample->stack] =
			cut[sample->stack]
				?: cut_stack(profile, sample->stack, depth, &marker, &kept);
		sample->stack = cut[sample->stack];
	}
	if (marker)
		profile_merge_equal_samples(profile);
	return marker;
}
