/* Makes a profile and its base alike in all that should not count as a change. */
#pragma once

#include "analysis/query.h"

/*
 * A sample type that they have in two units gets the finer one.
 *
 * Folded stacks have a process's name as their first frame, or have none. Where it proves to be
 * one, it becomes the label `comm`. Then each process of the base that is one of ours under another
 * name gets that name, and `notes` gets a sentence on it.
 */
void align_profiles(struct profile *profile, struct profile *base, text_list *notes);

/* Whether any sample has a `comm`. If only one side does, trees are compared without them. */
bool profile_names_processes(const struct profile *profile);

/*
 * Whether two trees are to be compared without their processes' names: in that case, and if two
 * selections of one profile, by different labels, have no such name in common.
 */
bool align_omits_processes(const struct profile *profile, const struct view_query *query,
			   const struct profile *base, const struct view_query *base_query);
