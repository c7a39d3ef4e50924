#include "perfdata/chain_roots.h"

#include "base/text.h"
#include "profile/metadata.h"

static const char *outer_name(const struct profile *profile, uint32_t location)
{
	const struct location *at = profile_location(profile, location);

	if (!at->line_count)
		return "";
	uint32_t function = profile_line(profile, at, at->line_count - 1)->function;

	return profile_text(profile, profile_function(profile, function)->name);
}

/* `frames` is leaf first. In a stripped libc, the caller of main has no name. */
static bool reaches_start(const struct profile *profile, const vec_u32 *frames, const char *mark)
{
	if (frames->count < 3 ||
	    strcmp(outer_name(profile, frames->items[frames->count - 1]), mark) != 0)
		return false;
	const char *last = outer_name(profile, frames->items[frames->count - 2]);

	return text_starts_with(last, "__libc_start_") || !strcmp(last, "start_thread") ||
	       !strcmp(outer_name(profile, frames->items[frames->count - 3]), "main");
}

static void count_as_whole(struct recording *recording, const struct sample *sample)
{
	const struct profile *profile = recording->profile;

	for (size_t kind = 0; samples_index(kind) < profile->sample_types.count; kind++) {
		int64_t samples = profile_values(profile, sample)[samples_index(kind)];

		recording->stats.stacks[STACK_CHAIN_ENDS] -= samples;
		recording->stats.stacks[STACK_WHOLE] += samples;
	}
}

void chain_roots_accept(struct recording *recording)
{
	struct profile *profile = recording->profile;
	AUTO_FREE uint32_t *accepted = xcalloc(profile->stacks.count + 1, sizeof(*accepted));
	AUTO_FREE char *mark =
		xasprintf(INCOMPLETE_PREFIX "%s]", stack_end_reason(STACK_CHAIN_ENDS));
	AUTO_VEC vec_u32 frames = { 0 };

	if (!recording->stats.stacks[STACK_CHAIN_ENDS])
		return;
	vec_for_each(sample, &profile->samples) {
		uint32_t *stack = &accepted[sample->stack];

		frames.count = 0;
		for (uint32_t id = *stack ? 0 : sample->stack; id;
		     id = profile_stack(profile, id).caller)
			vec_push(&frames, profile_stack(profile, id).location);
		if (reaches_start(profile, &frames, mark))
			for (size_t i = frames.count - 1; i-- > 0;)
				*stack = profile_push_frame(profile, *stack, frames.items[i]);
		*stack = *stack ?: sample->stack;
		if (*stack != sample->stack)
			count_as_whole(recording, sample);
		sample->stack = *stack;
	}
	intmap_deinit(&profile->untimed_samples);
}
