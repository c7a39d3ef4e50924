/* PCRE2 takes the syntax that pprof's users know, and unlike regexec() it can be given limits. */
#include "analysis/filter/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define MAX_STEPS 1000000
#define MAX_HEAP_KB 16384

DEFINE_AUTO(pcre2_code_free_8, pcre2_code *)
DEFINE_AUTO(pcre2_match_data_free_8, pcre2_match_data *)
DEFINE_AUTO(pcre2_match_context_free_8, pcre2_match_context *)

static int compile(const char *pattern, pcre2_code **code, struct error *err)
{
	PCRE2_UCHAR reason[256];
	PCRE2_SIZE offset;
	int number;

	*code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
			      PCRE2_UTF | PCRE2_MATCH_INVALID_UTF | PCRE2_NEVER_BACKSLASH_C,
			      &number, &offset, NULL);
	if (*code)
		return 0;
	pcre2_get_error_message(number, reason, sizeof(reason));
	return error_set(err, -EINVAL, "%s", (const char *)reason);
}

int regex_check(const char *name, const char *pattern, struct error *err)
{
	AUTO(pcre2_code_free_8) pcre2_code *code = NULL;

	if (!*pattern || strlen(pattern) > MAX_PATTERN_LENGTH)
		return error_set(err, -EINVAL, "%s takes a regular expression of 1 to %d bytes",
				 name, MAX_PATTERN_LENGTH);
	if (compile(pattern, &code, err) == 0)
		return 0;
	return error_set(err, -EINVAL, "%s takes a regular expression, not \"%.200s\": %s", name,
			 pattern, err->text);
}

static int match_one(const char *pattern, const struct pool *texts, bool *matches,
		     struct error *err)
{
	AUTO(pcre2_code_free_8) pcre2_code *code = NULL;
	AUTO(pcre2_match_data_free_8) pcre2_match_data *found = pcre2_match_data_create(1, NULL);
	AUTO(pcre2_match_context_free_8)
	pcre2_match_context *limits = pcre2_match_context_create(NULL);

	if (!found || !limits)
		return error_set_bare(err, ENOMEM);
	if (compile(pattern, &code, err) < 0)
		return -EINVAL;
	pcre2_set_match_limit(limits, MAX_STEPS);
	pcre2_set_heap_limit(limits, MAX_HEAP_KB);
	for (uint32_t id = 1; id <= pool_count(texts); id++) {
		struct pool_entry text = pool_get(texts, id);
		int rc = pcre2_match(code, text.bytes, text.size, 0, 0, found, limits);

		if (rc < PCRE2_ERROR_NOMATCH)
			return error_set(err, -EINVAL,
					 "the regular expression \"%.200s\" takes too long on "
					 "\"%.80s\". Avoid repeats within repeats",
					 pattern, pool_text(texts, id));
		matches[id] |= rc >= 0;
	}
	return 0;
}

int regex_match_all(const text_list *patterns, const struct pool *texts, bool **matches,
		    struct error *err)
{
	int rc = 0;

	*matches = xcalloc(pool_count(texts) + 1, sizeof(**matches));
	vec_for_each(pattern, patterns)
		rc = rc ?: match_one(*pattern, texts, *matches, err);
	return rc;
}
