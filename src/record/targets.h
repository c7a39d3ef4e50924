/* The running processes or threads that the user named. */
#pragma once

#include "record/session.h"

struct targets {
	VEC(int) alive; /* pidfds, or tasks' `stat` files: a reused id fools neither */
	bool are_threads, are_pidfds;
	bool has_other_users; /* than the caller */
};

/*
 * Finds the tasks that the words name, or else the cgroup if there is one, and makes them the
 * session's. A task that has ended gets a note, and is a failure only if none is left.
 */
int targets_find(const text_list *words, const char *cgroup, struct targets *targets,
		 struct session_options *session, struct error *err);
void targets_deinit(struct targets *targets);

bool targets_have_ended(struct targets *targets);
