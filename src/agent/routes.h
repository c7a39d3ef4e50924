/* What the agent answers over HTTP. */
#pragma once

#include "agent/request.h"
#include "agent/state.h"
#include "http/server.h"

/* Starts the server on the options' listener. The state must outlive it. */
int routes_serve(struct agent_state *state, struct http_server **out, struct error *err);
