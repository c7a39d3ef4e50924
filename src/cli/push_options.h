/* The agent's flags for pushing to Pyroscope. */
#pragma once

#include "agent/agent.h"
#include "export/export.h"

#define PUSH_OPTIONS_HELP                                                                          \
	"Pushing to Grafana Pyroscope:\n"                                                          \
	"      --push URL         send each window there\n"                                        \
	"      --push-tenant NAME as this tenant (X-Scope-OrgID)\n"                                \
	"      --push-auth-file FILE\n"                                                            \
	"                         with the USER:PASSWORD or bearer token in this file, which\n"    \
	"                         needs https:// off loopback, or --insecure\n"                    \
	"      --push-ca-file FILE\n"                                                              \
	"                         trust these authorities, and not the system's\n"                 \
	"      --spool DIR        where windows wait (in --dir; without that, in memory)\n"        \
	"      --max-spool SIZE   drop the oldest of them past this size (256M; in memory 32M);\n" \
	"                         the spool remembers it\n"

struct push_settings {
	struct push_options options;
	/* The options point to these. */
	char *usual_spool;
	push_labels labels;
};

/*
 * Once the flags are set, adds what follows from the agent's options, which must outlast the
 * settings. Fails with -EINVAL for wrong usage.
 */
int push_settings_finish(struct push_settings *settings, const struct agent_options *agent,
			 struct error *err);
void push_settings_deinit(struct push_settings *settings);
