#include "perfdata/art_frames.h"

#include "base/text.h"
#include "profile/libtype.h"

enum role {
	ROLE_OTHER,
	ROLE_JAVA,
	ROLE_RUNTIME,
	ROLE_TRAMPOLINE, /* of JNI: what it calls is a native method, wherever that lies */
};

static enum role role_of(const struct profile *profile, const struct location *location)
{
	const char *file = location_mapping_name(profile, location);

	if (text_ends_with(file, "/libart.so") || text_ends_with(file, "/libartd.so"))
		return ROLE_RUNTIME;
	return strcmp(location_leaf_name(profile, location), "art_jni_trampoline") != 0
		       ? ROLE_OTHER
		       : ROLE_TRAMPOLINE;
}

/* `frames` is leaf first. */
static uint32_t rebuild(struct profile *profile, const uint8_t *roles, const vec_u32 *frames)
{
	const uint32_t *at = frames->items;
	uint32_t stack = 0;

	for (size_t outer = frames->count; outer > 0;) {
		size_t inner = outer;

		while (inner > 0 && roles[at[inner - 1]] >= ROLE_RUNTIME)
			inner--;
		bool is_hidden = (outer < frames->count && roles[at[outer]] == ROLE_JAVA) ||
				 (inner > 0 && roles[at[inner - 1]] == ROLE_JAVA);

		for (size_t i = outer; i > inner; i--)
			if (!is_hidden || (i < outer && roles[at[i]] == ROLE_TRAMPOLINE))
				stack = profile_push_frame(profile, stack, at[i - 1]);
		if (!inner)
			break;
		stack = profile_push_frame(profile, stack, at[inner - 1]);
		outer = inner - 1;
	}
	return stack;
}

void art_frames_hide(struct profile *profile, const vec_u32 *java_locations)
{
	AUTO_FREE uint8_t *roles = xcalloc(profile->locations.count + 1, sizeof(*roles));
	AUTO_FREE uint32_t *rebuilt = xcalloc(profile->stacks.count + 1, sizeof(*rebuilt));
	AUTO_VEC vec_u32 frames = { 0 };

	if (!java_locations->count)
		return;
	for (uint32_t id = 1; id <= profile->locations.count; id++)
		roles[id] = role_of(profile, profile_location(profile, id));
	vec_for_each(location, java_locations)
		roles[*location] = ROLE_JAVA;
	vec_for_each(sample, &profile->samples) {
		frames.count = 0;
		for (uint32_t id = rebuilt[sample->stack] ? 0 : sample->stack; id;
		     id = profile_stack(profile, id).caller)
			vec_push(&frames, profile_stack(profile, id).location);
		if (frames.count)
			rebuilt[sample->stack] = rebuild(profile, roles, &frames);
		sample->stack = rebuilt[sample->stack];
	}
	intmap_deinit(&profile->untimed_samples);
}
