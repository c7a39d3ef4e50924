#include "analysis/filter/recount.h"

#include "analysis/gpu/devices.h"
#include "base/text.h"
#include "profile/libtype.h"

/* The reason of each stack that is broken, as the name of its root; else 0. */
static uint32_t *find_markers(const struct profile *profile)
{
	uint32_t *markers = xcalloc(profile->stacks.count + 1, sizeof(*markers));

	for (uint32_t id = 1; id <= profile->stacks.count; id++) {
		struct stack_node node = profile_stack(profile, id);
		const struct location *location = profile_location(profile, node.location);

		markers[id] = markers[node.caller];
		if (node.caller || !location->line_count)
			continue;
		uint32_t name = location_name(profile, location, location->line_count - 1);

		if (text_starts_with(profile_text(profile, name), INCOMPLETE_PREFIX))
			markers[id] = name;
	}
	return markers;
}

struct tally {
	uint32_t marker;
	int64_t count;
};

static void count_incomplete(struct profile *profile)
{
	AUTO_FREE uint32_t *markers = find_markers(profile);
	SCOPED(intmap_deinit) struct intmap numbers = { 0 };
	AUTO_VEC VEC(struct tally) tallies = { 0 };

	vec_for_each(sample, &profile->samples) {
		uint32_t marker = markers[sample->stack];

		if (!marker)
			continue;
		struct tally *tally = vec_slot(&tallies, intmap_number(&numbers, marker) - 1);

		tally->marker = marker;
		tally->count = value_sum(tally->count, measure_all_counts(profile, sample));
	}
	profile_drop_facts(profile, FACT_INCOMPLETE);
	if (!tallies.count)
		profile_add_fact(profile, FACT_INCOMPLETE, .is_hidden = true);
	vec_for_each(tally, &tallies) {
		AUTO_FREE char *marker = xstrdup(profile_text(profile, tally->marker));
		char *reason = marker + strlen(INCOMPLETE_PREFIX);

		*strchrnul(reason, ']') = '\0';
		profile_add_fact(profile, FACT_INCOMPLETE, reason, .count = tally->count);
	}
}

void profile_recount(struct profile *profile)
{
	SCOPED(device_table_deinit) struct device_table devices = { 0 };

	if (device_table_read(&devices, profile))
		device_table_write(&devices, NULL, profile);
	if (profile_find_fact(profile, FACT_INCOMPLETE))
		count_incomplete(profile);
	gpus_note_stretches(profile);
	profile_settle_facts(profile);
}

void profile_recount_part(struct profile *part, const struct profile *whole)
{
	gpus_drop_stale_facts(part, whole);
	profile_recount(part);
	/* So that pprof does not open the CPU's part of a profile on its empty GPU time. */
	if (part->default_sample_type && profile_find_time(part, KIND_GPU) >= 0)
		part->default_sample_type =
			profile_string(part, measure_default(part, MEASURE_WEIGHT).type);
}
