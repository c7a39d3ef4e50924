#include "analysis/waits.h"

#include "base/file.h"
#include "base/text.h"
#include "profile/libtype.h"

static bool is_in_c_library(const struct profile *profile, const struct location *location)
{
	const char *name = path_base(location_mapping_name(profile, location));

	return text_starts_with(name, "libc.") || text_starts_with(name, "libc-") ||
	       text_starts_with(name, "libpthread") || text_starts_with(name, "ld-musl");
}

static struct wait_site site_of(const struct profile *profile, uint32_t stack)
{
	struct wait_site site = { 0 };

	for (uint32_t id = stack; id && !site.caller; id = profile_stack(profile, id).caller) {
		const struct location *location =
			profile_location(profile, profile_leaf(profile, id));
		uint32_t name = location_name(profile, location, 0);
		const char *text = profile_text(profile, name);

		if (location->kind != FRAME_KERNEL)
			site.caller = is_in_c_library(profile, location) ? 0 : name;
		else if (wait_site_call(text) != text ||
			 (!site.in_kernel && !strstr(text, "schedule")))
			site.in_kernel = name;
	}
	return site;
}

const char *wait_site_call(const char *function)
{
	const char *mark = strstr(function, "_sys_");

	return mark && text_starts_with(function, "__") ? mark + strlen("_sys_") : function;
}

static int heaviest_first(const void *left, const void *right)
{
	const struct wait_site *a = left, *b = right;

	return ORDER(b->weight, a->weight) ?: ORDER(a->caller, b->caller);
}

int64_t waits_by_site(const struct profile *profile, size_t value, wait_sites *sites)
{
	SCOPED(intmap_deinit) struct intmap ids = { 0 };
	int64_t total = 0;

	vec_for_each(sample, &profile->samples) {
		int64_t weight = profile_values(profile, sample)[value];

		if (!weight)
			continue;
		struct wait_site site = site_of(profile, sample->stack);
		uint64_t key = (uint64_t)site.caller << 32 | site.in_kernel;
		struct wait_site *sum = vec_slot(sites, intmap_number(&ids, key) - 1);

		site.weight = sum->weight + weight;
		*sum = site;
		total += weight;
	}
	vec_sort(sites, heaviest_first);
	return total;
}
