/* The functions that a user is most likely to ask about. */
#pragma once

#include "analysis/query.h"

struct named_function {
	char *name, *file; /* the file is "" if unknown */
};

typedef VEC(struct named_function) function_list;

void function_list_deinit(function_list *list);

/* Whether a sample type has waits in it. Its stacks then end in the scheduler, which tells nothing.
 */
bool is_time_of_waiting(const char *type);

/*
 * Lists up to `max`, the most interesting first: those in which threads wait, if the sample type is
 * one of waiting, and then the heaviest by self and by total in turn.
 */
int list_heaviest(const struct profile *profile, const struct view_query *query, size_t max,
		  function_list *list, struct error *err);

/*
 * Likewise for those whose source is most worth reading. A sample counts for the program's own
 * innermost function, as a wait does, so a script's time in libraries is the script's.
 */
int list_own_heaviest(const struct profile *profile, const struct view_query *query, size_t max,
		      function_list *list, struct error *err);
