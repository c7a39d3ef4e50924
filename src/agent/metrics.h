/* The agent's counts, in Prometheus's text format. */
#pragma once

#include "agent/state.h"

void metrics_write(struct agent_state *state, FILE *to);
