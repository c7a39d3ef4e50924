/* The settings of `ctprof agent`, from its flags and its config file. */
#pragma once

#include "agent/agent.h"
#include "base/text.h"

struct agent_settings {
	struct agent_options agent;
	const char *listen, *token_file, *tls_cert_file, *tls_key_file, *config;
	struct http_address address;
	bool no_python, no_auth, is_insecure, as_root, has_bare_retention, help;
	text_list values; /* of the config file, which the fields above point to */
};

extern const char agent_help[];

/* Fails with -EINVAL for wrong usage. The settings need their deinit even then. */
int agent_settings_parse(int argc, char **argv, struct agent_settings *settings, struct error *err);
void agent_settings_deinit(struct agent_settings *settings);
