/* Facts as comments, and back. Nothing else knows how a comment is worded. */
#pragma once

#include "profile/metadata.h"

/* Counts that a merge adds up, in the order in which they end its comments. */
enum fact_sum {
	SUM_NONE,
	SUM_LOST,
	SUM_OTHER,
	SUM_UNSAMPLED,
	SUM_INCOMPLETE,
	SUM_COUNT
};

struct fact_form {
	const char *start;
	const struct fact_syntax *syntax; /* of what follows; NULL if nothing does */
	enum {
		NEVER_HIDDEN,
		HIDDEN,
		HIDDEN_IF_NONE
	} hiding;
	enum fact_sum sum;
	const char *open, *close; /* around a count's name. `open` also leads a text's detail */
};

extern const struct fact_form fact_forms[FACT_KIND_COUNT];

/* The caller frees it. */
char *fact_encode(const struct fact *fact);

/* NULL if it is of no known form. The comment is untrusted, and so are the values that it gives. */
struct fact *fact_decode(const char *comment);
void fact_free(struct fact *fact);

/* A comment without the "# " that hides it from pprof's header. */
const char *comment_body(const char *comment);
