/* Where threads' time went and what they waited for, in words. */
#pragma once

#include "analysis/wait/waits.h"
#include "base/text.h"

/*
 * Appends lines, which still have to be made harmless for a terminal, with up to `max_rows` waits
 * of each state. A brief list has no minor ones, and does not say what it leaves out.
 */
void waits_describe(const struct wait_table *table, size_t max_rows, bool is_brief,
		    text_list *lines);
