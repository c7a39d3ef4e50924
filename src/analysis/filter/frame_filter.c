#include "analysis/filter/frame_filter.h"

#include "analysis/filter/regex.h"
#include "analysis/name_patterns.h"
#include "profile/libtype.h"
#include "profile/wait_names.h"

/* Other tools' profiles often tell a script's frames only by their files. */
#define SCRIPT_FILES "*.py *.js *.mjs *.cjs *.ts *.rb *.php *.lua *.pl *.java *.kt *.scala"
#define SCRIPT_NAMES "*.py:[0-9]*) *.rb:[0-9]* *.py)"

/* What a location has, or any of a stack's. */
enum {
	HAS_FOCUSED = 1,
	HAS_IGNORED = 2,
	HAS_SHOWN = 4,
};

/* A frame filter, prepared for one profile. */
struct verdicts {
	const struct profile *profile;
	enum code code;
	bool *focused, *ignored, *hidden; /* by string */
	bool *shows_stack;		  /* whether `code` shows the stack's innermost location */
	uint8_t *by_location;
};

void frame_filter_deinit(struct frame_filter *filter)
{
	text_list_deinit(&filter->focus);
	text_list_deinit(&filter->ignore);
	text_list_deinit(&filter->hide);
}

static int set_code(enum code *code, const char *value, struct error *err)
{
	static const char *const names[] = {
		[CODE_ALL] = "all", [CODE_USER] = "user", [CODE_SCRIPT] = "script"
	};

	for (*code = 0; *code < ARRAY_SIZE(names); ++*code)
		if (!strcmp(value, names[*code]))
			return 0;
	return error_set(err, -EINVAL, "code takes script, user or all, not \"%s\"", value);
}

int frame_filter_set(struct frame_filter *filter, const char *name, const char *value,
		     struct error *err)
{
	const char *names[] = { "focus", "ignore", "hide" };
	text_list *lists[] = { &filter->focus, &filter->ignore, &filter->hide };

	if (!strcmp(name, "code"))
		return set_code(&filter->code, value, err);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (strcmp(name, names[i]) != 0)
			continue;
		vec_push(lists[i], xstrdup(value));
		return regex_check(name, value, err);
	}
	return error_set(err, -ENOENT, "%s is no filter", name);
}

static bool object_matches(const struct profile *profile, const struct location *location,
			   const bool *matches)
{
	return location->mapping && matches[profile_mapping(profile, location->mapping)->file];
}

static bool line_matches(const struct profile *profile, const struct line *line,
			 const bool *matches)
{
	const struct function *function = profile_function(profile, line->function);

	return matches[function->name ?: function->system_name] || matches[function->file];
}

static size_t count_matching_frames(const struct profile *profile, const struct location *location,
				    const bool *matches)
{
	size_t count = 0;

	if (object_matches(profile, location, matches))
		return location->line_count ?: 1;
	for (size_t i = 0; i < location->line_count; i++)
		count += line_matches(profile, profile_line(profile, location, i), matches);
	return count;
}

static bool is_script(const struct profile *profile, const struct location *location)
{
	if (location->kind == FRAME_JIT || location->kind == FRAME_INTERPRETED)
		return true;
	if (!location->line_count)
		return false;
	const struct function *function =
		profile_function(profile, profile_line(profile, location, 0)->function);
	const char *file = profile_text(profile, function->file);

	return *file ? name_matches(strrchr(file, '.') ?: "", SCRIPT_FILES)
		     : name_matches(profile_text(profile, function->name), SCRIPT_NAMES);
}

bool profile_has_script(const struct profile *profile)
{
	vec_for_each(location, &profile->locations)
		if (is_script(profile, location))
			return true;
	return false;
}

static bool is_of_code(const struct profile *profile, const struct location *location,
		       enum code code)
{
	if (code != CODE_USER)
		return code == CODE_ALL || is_script(profile, location);
	AUTO_FREE char *libtype = location_libtype(profile, location);

	return strcmp(libtype, "kernel") != 0;
}

bool location_is_marker(const struct profile *profile, const struct location *location)
{
	const char *name = location_leaf_name(profile, location);

	return !location->mapping && *name == '[' && strchr(name, ' ') && text_ends_with(name, "]");
}

/* A pattern for a function or an object often matches the name of a thread too. */
static bool starts_waker(const struct profile *profile, const struct location *location)
{
	return !location->mapping &&
	       text_starts_with(location_leaf_name(profile, location), WOKEN_PREFIX);
}

static void verdicts_deinit(struct verdicts *verdicts)
{
	free(verdicts->focused);
	free(verdicts->ignored);
	free(verdicts->hidden);
	free(verdicts->shows_stack);
	free(verdicts->by_location);
}

/* Some formats give an inlined call a location of its own. It is of its caller's kind of code. */
static void judge_code(struct verdicts *verdicts)
{
	const struct profile *profile = verdicts->profile;
	AUTO_FREE bool *shows = xcalloc(profile->locations.count + 1, sizeof(*shows));

	for (uint32_t id = 1; id <= profile->locations.count; id++)
		shows[id] = is_of_code(profile, profile_location(profile, id), verdicts->code);
	verdicts->shows_stack = xcalloc(profile->stacks.count + 1, sizeof(bool));
	for (uint32_t id = 1; id <= profile->stacks.count; id++) {
		struct stack_node node = profile_stack(profile, id);

		verdicts->shows_stack[id] =
			node.caller && profile_location(profile, node.location)->kind ==
						FRAME_INLINED
				? verdicts->shows_stack[node.caller]
				: shows[node.location];
	}
}

static int verdicts_init(struct verdicts *verdicts, const struct frame_filter *filter,
			 const struct profile *profile, struct error *err)
{
	*verdicts = (struct verdicts){ profile, .code = filter->code };
	int rc = regex_match_all(&filter->focus, &profile->strings, &verdicts->focused, err);

	rc = rc ?: regex_match_all(&filter->ignore, &profile->strings, &verdicts->ignored, err);
	rc = rc ?: regex_match_all(&filter->hide, &profile->strings, &verdicts->hidden, err);
	if (rc)
		return rc;
	verdicts->by_location = xcalloc(profile->locations.count + 1, sizeof(uint8_t));
	for (uint32_t id = 1; id <= profile->locations.count; id++) {
		const struct location *location = profile_location(profile, id);
		uint8_t *has = &verdicts->by_location[id];

		*has |= count_matching_frames(profile, location, verdicts->focused) ? HAS_FOCUSED
										    : 0;
		*has |= count_matching_frames(profile, location, verdicts->ignored) ? HAS_IGNORED
										    : 0;
		if (count_matching_frames(profile, location, verdicts->hidden) <
			    (location->line_count ?: 1) ||
		    starts_waker(profile, location))
			*has |= HAS_SHOWN;
	}
	judge_code(verdicts);
	return 0;
}

int frame_filter_judge(const struct frame_filter *filter, const struct profile *profile,
		       bool *passes, struct error *err)
{
	SCOPED(verdicts_deinit) struct verdicts verdicts;
	int rc = verdicts_init(&verdicts, filter, profile, err);

	if (rc)
		return rc;
	AUTO_FREE uint8_t *has = xcalloc(profile->stacks.count + 1, sizeof(*has));
	uint8_t needed = (filter->focus.count ? HAS_FOCUSED : 0) |
			 (frame_filter_hides(filter) ? HAS_SHOWN : 0);

	passes[0] &= !needed;
	for (uint32_t id = 1; id <= profile->stacks.count; id++) {
		struct stack_node node = profile_stack(profile, id);
		uint8_t own = verdicts.by_location[node.location];

		has[id] = has[node.caller] | (verdicts.shows_stack[id] ? own : own & ~HAS_SHOWN);
		passes[id] &= (has[id] & (needed | HAS_IGNORED)) == needed;
	}
	return 0;
}

int frame_filter_judge_slices(const struct frame_filter *filter, const struct slices *slices,
			      bool *passes, struct error *err)
{
	AUTO_FREE bool *focused = NULL, *ignored = NULL, *hidden = NULL;
	int rc = regex_match_all(&filter->focus, &slices->strings, &focused, err);

	rc = rc ?: regex_match_all(&filter->ignore, &slices->strings, &ignored, err);
	rc = rc ?: regex_match_all(&filter->hide, &slices->strings, &hidden, err);
	for (uint32_t id = 0; !rc && id <= pool_count(&slices->strings); id++)
		passes[id] = (focused[id] || !filter->focus.count) && !ignored[id] && !hidden[id];
	return rc;
}

bool frame_patterns_match(const text_list *patterns, const struct profile *profile)
{
	AUTO_FREE bool *matches = NULL;
	struct error unused;

	regex_match_all(patterns, &profile->strings, &matches, &unused);
	vec_for_each(location, &profile->locations)
		if (count_matching_frames(profile, location, matches))
			return true;
	return false;
}

static void hide_lines(const struct verdicts *verdicts, struct profile *shown)
{
	const struct profile *profile = verdicts->profile;

	for (uint32_t id = 1; id <= profile->locations.count; id++) {
		struct location location = *profile_location(profile, id);
		bool keeps_lines = !(verdicts->by_location[id] & HAS_SHOWN) ||
				   starts_waker(profile, &location);
		size_t first = shown->lines.count;

		for (size_t i = 0; i < location.line_count; i++) {
			const struct line *line = profile_line(profile, &location, i);

			if (keeps_lines || !line_matches(profile, line, verdicts->hidden))
				vec_push(&shown->lines, *line);
		}
		location.first_line = first;
		location.line_count = shown->lines.count - first;
		vec_push(&shown->locations, location);
	}
}

/*
 * A stack whose innermost location is hidden becomes a copy of its caller. One with nothing left
 * keeps that location, and frame_filter_judge() drops it.
 */
static void hide_locations(const struct verdicts *verdicts, struct profile *shown)
{
	const struct profile *profile = verdicts->profile;
	AUTO_FREE uint32_t *rest = xcalloc(profile->stacks.count + 1, sizeof(*rest));

	for (uint32_t id = 1; id <= profile->stacks.count; id++) {
		struct stack_node node = profile_stack(profile, id);
		/* Without its marker, a waker's stack would seem to be called by the waiter's. */
		bool is_shown =
			verdicts->by_location[node.location] & HAS_SHOWN &&
			(verdicts->shows_stack[id] ||
			 location_is_marker(profile, profile_location(profile, node.location)));

		node.caller = rest[node.caller];
		rest[id] = is_shown ? id : node.caller;
		if (!is_shown && node.caller)
			node = *vec_slot(&shown->stacks, node.caller - 1);
		vec_push(&shown->stacks, node);
	}
}

int frame_filter_hide(const struct frame_filter *filter, const struct profile **profile,
		      struct overlay *overlay, struct error *err)
{
	struct frame_filter hiding = { .hide = filter->hide, .code = filter->code };
	struct profile *shown = &overlay->profile;

	if (!frame_filter_hides(filter) || (*profile)->unhidden)
		return 0;
	SCOPED(verdicts_deinit) struct verdicts verdicts;
	int rc = verdicts_init(&verdicts, &hiding, *profile, err);

	if (rc)
		return rc;
	*shown = **profile;
	shown->unhidden = *profile;
	shown->lines = (__typeof__(shown->lines)){ 0 };
	shown->locations = (__typeof__(shown->locations)){ 0 };
	shown->stacks = (__typeof__(shown->stacks)){ 0 };
	hide_lines(&verdicts, shown);
	hide_locations(&verdicts, shown);
	*profile = shown;
	return 0;
}

void overlay_deinit(struct overlay *overlay)
{
	vec_free(&overlay->profile.lines);
	vec_free(&overlay->profile.locations);
	vec_free(&overlay->profile.stacks);
}
