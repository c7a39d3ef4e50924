#include "analysis/table/function_lookup.h"

#include <ctype.h>
#include <sys/param.h>

#include "analysis/table/function_files.h"
#include "analysis/table/top.h"
#include "analysis/template_name.h"

#define LISTED_NAMES 8
#define LISTED_LENGTH 80

/* How well a name fits, best last. */
enum fit {
	FIT_NONE,
	FIT_NEARLY, /* only worth a mention */
	FIT_PART,
	FIT_OWN_NAME, /* but for its scope, template arguments and parameters */
	FIT_WHOLE,
};

struct candidates {
	VEC(const struct top_row *) rows;
	enum fit fit;
};

static bool is_in_parentheses(const char *name, const char *at)
{
	const char *open = memrchr(name, '(', at - name);

	return open && !memchr(open, ')', at - open);
}

/* Whether it ends a name but for the parameters. A lambda's name starts with its function's. */
static bool is_own_name(const char *name, const char *wanted)
{
	for (const char *at = name; (at = strstr(at, wanted)); at++) {
		const char *rest = at + strlen(wanted);

		if ((at == name || strchr(":. /#", at[-1])) && (!*rest || strchr("([ @", *rest)))
			return !strstr(rest, ")::") && !is_in_parentheses(name, at);
	}
	return false;
}

/* Whether they differ in one place, by two characters at most. */
static bool is_typo(const char *name, const char *wanted)
{
	while (*name && tolower((unsigned char)*name) == tolower((unsigned char)*wanted))
		name++, wanted++;
	size_t left = strcspn(name, "(<"), wanted_left = strcspn(wanted, "(<");

	while (left && wanted_left && name[left - 1] == wanted[wanted_left - 1])
		left--, wanted_left--;
	return left <= 2 && wanted_left <= 2;
}

static bool has_typo(const char *name, const char *wanted)
{
	size_t length = strcspn(name, "(<");

	while (length && !strchr(":.", name[length - 1]))
		length--;
	return strlen(wanted) > 3 && (is_typo(name, wanted) || is_typo(name + length, wanted));
}

/* `plain` is what is wanted without the <...> of a terminal's tables. */
static enum fit fit_of(const char *name, const char *wanted, const char *plain)
{
	AUTO_FREE char *bare = strchr(name, '<') ? name_without_arguments(name, "") : NULL;

	if (!strcmp(name, wanted))
		return FIT_WHOLE;
	if (is_own_name(bare ?: name, plain) || (strchr(plain, '<') && is_own_name(name, plain)))
		return FIT_OWN_NAME;
	if (strstr(name, wanted) || (bare && strstr(bare, plain)))
		return FIT_PART;
	return strcasestr(name, wanted) || has_typo(bare ?: name, plain) ? FIT_NEARLY : FIT_NONE;
}

static bool is_in_file(const char *path, const char *file)
{
	file += text_starts_with(file, "./") ? 2 : 0;
	if (!text_ends_with(path, file))
		return false;
	size_t start = strlen(path) - strlen(file);

	return !start || (*file && path[start - 1] == '/');
}

static void consider(struct candidates *found, const struct top *all, const char *name,
		     const char *file)
{
	AUTO_FREE char *plain =
		strstr(name, "<...>") ? name_without_arguments(name, "") : xstrdup(name);

	vec_for_each(row, &all->rows) {
		enum fit fit = *plain ? fit_of(row->text, name, plain) : FIT_NONE;

		if (file && !is_in_file(row->file, file))
			fit = fit >= FIT_OWN_NAME ? FIT_NEARLY : FIT_NONE;
		if (fit > found->fit)
			*found =
				(struct candidates){ { found->rows.items, 0, found->rows.capacity },
						     fit };
		if (fit && fit == found->fit)
			vec_push(&found->rows, row);
	}
}

static void consider_with_file(struct candidates *found, const struct top *all, const char *wanted)
{
	AUTO_FREE char *text = xstrdup(wanted);
	char *bracket = strrchr(text, '(');

	/* A file may have colons too, as node:fs does. */
	for (char *colon = text; (colon = strchr(colon, ':')); colon += strspn(colon, ":")) {
		if (colon[1] == ':')
			continue;
		*colon = '\0';
		consider(found, all, colon + 1, text);
		*colon = ':';
	}
	if (bracket && bracket > text && bracket[-1] == ' ' && text_ends_with(bracket, ")")) {
		bracket[-1] = bracket[strlen(bracket) - 1] = '\0';
		consider(found, all, text, bracket + 1);
	}
}

static int heaviest_first(const void *left, const void *right)
{
	const struct top_row *a = *(const struct top_row *const *)left;
	const struct top_row *b = *(const struct top_row *const *)right;

	return ORDER(b->total, a->total) ?: ORDER(a, b);
}

/* Each as it can be typed. */
static void list_in_error(const struct candidates *found, struct error *err)
{
	bool has_long = false;

	for (size_t i = 0; i < MIN(found->rows.count, LISTED_NAMES); i++) {
		const struct top_row *row = found->rows.items[i];
		bool is_long = strlen(row->text) > LISTED_LENGTH;
		AUTO_FREE char *name =
			is_long ? name_without_arguments(row->text, "") : xstrdup(row->text);

		has_long |= is_long;
		error_format(err, "%s%s%s%s%.*s", err->text, i ? ", " : "", row->telling_file ?: "",
			     row->telling_file ? ":" : "", LISTED_LENGTH, name);
	}
	if (found->rows.count > LISTED_NAMES)
		error_format(err, "%s and %zu more", err->text, found->rows.count - LISTED_NAMES);
	if (has_long)
		error_format(err, "%s. `ctprof report --json` has the whole names", err->text);
}

int function_lookup(const struct profile *profile, const struct view_query *query,
		    const char *wanted, struct function_match *match, struct error *err)
{
	SCOPED(top_deinit) struct top all = { 0 };
	SCOPED(free_pointer_at) struct candidates found = { 0 };
	int rc = top_build_by(profile, query, &(struct grouping){ .has_all_functions = true }, &all,
			      err);

	if (rc < 0)
		return rc;
	consider(&found, &all, wanted, NULL);
	if (found.fit < FIT_PART)
		consider_with_file(&found, &all, wanted);
	vec_sort(&found.rows, heaviest_first);
	if (found.fit < FIT_PART) {
		error_format(err, "no function's name has \"%.100s\"%s", wanted,
			     found.rows.count ? ". These come close: " : "");
		list_in_error(&found, err);
		return -ENOENT;
	}
	if (found.rows.items[0]->total)
		vec_keep(row, &found.rows, (*row)->total);
	if (found.rows.count > 1) {
		error_format(err, "\"%.100s\" fits %zu functions; give one of ", wanted,
			     found.rows.count);
		list_in_error(&found, err);
		return -ENOTUNIQ;
	}
	const struct top_row *row = found.rows.items[0];

	*match = (struct function_match){ xstrdup(row->text), xstrdup(row->file),
					  row->telling_file };
	return 0;
}

void function_match_exact(const struct profile *profile, const char *name, const char *file,
			  struct function_match *match)
{
	SCOPED(function_files_deinit) struct function_files files = { 0 };

	*match = (struct function_match){ .name = xstrdup(name) };
	if (!file)
		return;
	function_files_init(&files, profile);
	match->file = xstrdup(function_files_find(&files, name, file));
}

void function_match_deinit(struct function_match *match)
{
	free(match->name);
	free(match->file);
}
