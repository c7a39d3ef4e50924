/* Where threads' time went and what they waited for, in words. */
#pragma once

#include "analysis/wait/waits.h"
#include "base/text.h"

struct wait_limits {
	size_t rows;	  /* of each state */
	double min_share; /* smaller rows are left out, but for each state's first */
	bool is_brief;	  /* it does not say what is left out */
};

/* Appends lines, which still have to be made harmless for a terminal. */
void waits_describe(const struct wait_table *table, const struct wait_limits *limits,
		    text_list *lines);
