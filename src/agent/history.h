/* The stored windows of a period, as one profile. */
#pragma once

#include "agent/request.h"
#include "agent/state.h"

/*
 * Fails with -ENOENT if there are none, -EBUSY if too many clients ask, -E2BIG or -ENODATA if the
 * request must change, and -ECANCELED once `client_fd` hangs up.
 */
int history_merge(struct agent_state *state, const struct profile_request *request, int client_fd,
		  struct profile **out, struct error *err);
