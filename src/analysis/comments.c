#include "analysis/comments.h"

#include <inttypes.h>
#include <math.h>

#include "analysis/devices.h"
#include "analysis/query.h"
#include "base/text.h"
#include "profile/measure.h"

/* Counts by heading, in the order in which the headings first came. */
struct tallies {
	struct pool headings;
	VEC(int64_t) counts;
};

static void tallies_deinit(struct tallies *tallies)
{
	pool_deinit(&tallies->headings);
	vec_free(&tallies->counts);
}

static void tally(struct tallies *tallies, const char *heading, size_t length, int64_t count)
{
	uint32_t id = pool_intern(&tallies->headings, heading, length);
	int64_t *sum = vec_slot(&tallies->counts, id);

	*sum = value_sum(*sum, count);
}

const char *comment_body(const char *comment)
{
	return text_starts_with(comment, "# ") ? comment + 2 : comment;
}

int64_t comments_lost_samples(const struct profile *profile)
{
	int64_t lost = 0;

	vec_for_each(comment, &profile->comments) {
		const char *text = profile_text(profile, *comment), *colon = strrchr(text, ':');

		if (colon && text_starts_with(text, LOST_SAMPLES_COMMENT))
			lost = value_sum(lost, strtoll(colon + 1, NULL, 10));
	}
	return lost;
}

/* Reads "812 ms" and the space that follows. */
static int64_t take_time(const char **text)
{
	char *end;
	double number = strtod(*text, &end);
	size_t length = *end == ' ' ? strcspn(++end, " ") : 0;
	AUTO_FREE char *unit = xstrndup(end, length);

	*text = end + length + (end[length] == ' ');
	return number > 0 ? round_value(fmin(number, 1e18) * (double)unit_in_nanoseconds(unit)) : 0;
}

struct unsampled comments_unsampled(const struct profile *profile)
{
	struct unsampled sum = { 0 };

	vec_for_each(comment, &profile->comments) {
		const char *text = profile_text(profile, *comment);

		if (!text_starts_with(text, UNSAMPLED_COMMENT))
			continue;
		text += strlen(UNSAMPLED_COMMENT);
		sum.missed_ns = value_sum(sum.missed_ns, take_time(&text));
		text += text_starts_with(text, "of ") ? strlen("of ") : 0;
		sum.used_ns = value_sum(sum.used_ns, take_time(&text));
	}
	return sum;
}

void comments_add_unsampled(struct profile *profile, struct unsampled unsampled)
{
	double missed_ms = (double)unsampled.missed_ns / 1e6;
	double used_ms = (double)unsampled.used_ns / 1e6;

	if (used_ms > 0)
		profile_add_comment(profile, UNSAMPLED_COMMENT "%.0f ms of %.0f ms (%.0f%%)",
				    missed_ms, used_ms, 100 * missed_ms / used_ms);
}

void unsampled_write_json(struct unsampled unsampled, struct json *json)
{
	if (!unsampled.missed_ns)
		return;
	json_integer(json, "unsampled_cpu_ns", unsampled.missed_ns);
	json_integer(json, "used_cpu_ns", unsampled.used_ns);
}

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
		uint32_t name =
			profile_function(profile, profile_line(profile, location, 0)->function)
				->name;

		if (text_starts_with(profile_text(profile, name), INCOMPLETE_PREFIX))
			markers[id] = name;
	}
	return markers;
}

static void tally_incomplete(const struct profile *profile, struct tallies *tallies)
{
	AUTO_FREE uint32_t *markers = find_markers(profile);

	vec_for_each(sample, &profile->samples) {
		if (!markers[sample->stack])
			continue;
		const char *reason =
			profile_text(profile, markers[sample->stack]) + strlen(INCOMPLETE_PREFIX);
		AUTO_FREE char *heading = xasprintf(INCOMPLETE_SAMPLES_COMMENT " (%.*s)",
						    (int)strcspn(reason, "]"), reason);

		tally(tallies, heading, strlen(heading), measure_all_counts(profile, sample));
	}
}

/* `if_none` stands in where nothing is above zero. */
static void add_tallies(struct profile *profile, const struct tallies *tallies, const char *if_none)
{
	size_t before = profile->comments.count;

	for (uint32_t id = 1; id < tallies->counts.count; id++)
		if (tallies->counts.items[id])
			profile_add_comment(profile, "%s: %" PRId64,
					    pool_text(&tallies->headings, id),
					    tallies->counts.items[id]);
	if (if_none && profile->comments.count == before)
		profile_add_comment(profile, "# %s: 0", if_none);
}

static void recompute_counts(struct profile *profile)
{
	SCOPED(tallies_deinit) struct tallies lost = { 0 }, others = { 0 }, incomplete = { 0 };
	SCOPED(intmap_deinit) struct intmap seen = { 0 };
	struct unsampled unsampled = comments_unsampled(profile);
	bool tells_incomplete = false;
	size_t kept = 0;

	vec_for_each(comment, &profile->comments) {
		const char *whole = profile_text(profile, *comment), *text = comment_body(whole);
		const char *colon = strrchr(text, ':');

		if (colon && text_starts_with(text, LOST_SAMPLES_COMMENT))
			tally(&lost, text, colon - text, strtoll(colon + 1, NULL, 10));
		else if (colon && (text_starts_with(whole, UNFOLLOWED_TASKS_COMMENT) ||
				   text_starts_with(whole, LACKING_FRAMES_COMMENT)))
			tally(&others, whole, colon - whole, strtoll(colon + 1, NULL, 10));
		else if (colon && text_starts_with(text, INCOMPLETE_SAMPLES_COMMENT))
			tells_incomplete = true;
		else if (!intmap_get(&seen, *comment) &&
			 !text_starts_with(whole, UNSAMPLED_COMMENT))
			profile->comments.items[kept++] = *comment;
		intmap_put(&seen, *comment, 1);
	}
	profile->comments.count = kept;
	add_tallies(profile, &lost, lost.counts.count ? LOST_SAMPLES_COMMENT : NULL);
	add_tallies(profile, &others, NULL);
	comments_add_unsampled(profile, unsampled);
	if (!tells_incomplete)
		return;
	tally_incomplete(profile, &incomplete);
	add_tallies(profile, &incomplete, INCOMPLETE_SAMPLES_COMMENT);
}

void comments_recompute(struct profile *profile)
{
	SCOPED(device_table_deinit) struct device_table devices = { 0 };

	if (device_table_read(&devices, profile))
		device_table_write(&devices, NULL, profile);
	recompute_counts(profile);
}
