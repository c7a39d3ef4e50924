/* The agent's flags for pushing to Pyroscope. */
#pragma once

#include "fleet/push.h"

#define PUSH_OPTIONS_HELP                                                                          \
	"      --push URL         send each window to Grafana Pyroscope\n"                         \
	"      --push-tenant NAME as this tenant (X-Scope-OrgID)\n"                                \
	"      --push-auth-file FILE\n"                                                            \
	"                         with the USER:PASSWORD or bearer token in this file\n"           \
	"      --push-ca-file FILE\n"                                                              \
	"                         trust these authorities, and not the system's\n"                 \
	"      --spool DIR        where windows wait to be pushed (DIR/spool, else memory)\n"      \
	"      --max-spool SIZE   drop the oldest of them beyond this (256M; in memory 32M)\n"

/* `name` is a flag without its dashes. `value` must outlast the options. */
int push_options_set(struct push_options *options, const char *name, const char *value,
		     struct error *err);

/* Once all is set. Without --push it fails if another of the flags was given. */
int push_options_finish(const struct push_options *options, struct error *err);
