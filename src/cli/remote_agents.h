/* The options of `capture` and `monitor` that say which agents to ask, and how. */
#pragma once

#include "cli/command.h"
#include "cli/load_options.h"
#include "fleet/request.h"

#define HOSTS_HELP                                                                                 \
	"      --hosts ADDR,...   HOST:PORT, [IPV6]:PORT, an http:// or https:// URL, or @FILE\n"  \
	"                         with one on each line; it may be repeated\n"

#define ACCESS_HELP                                                                                \
	"      --token-file FILE  holds the agents' token\n"                                       \
	"      --ca-file FILE     trust these authorities in place of the system's\n"              \
	"      --insecure         send the token without TLS, also off loopback\n"                 \
	"      --timeout TIME     how long a host may be silent beyond the duration (10s)\n"

enum {
	OPTION_HOSTS = OPTION_AFTER_LOAD,
	OPTION_TOKEN_FILE,
	OPTION_CA_FILE,
	OPTION_INSECURE,
	OPTION_TIMEOUT,
	OPTION_AFTER_AGENTS,
};

#define AGENTS_LETTERS "d:F:"

// clang-format off
#define AGENTS_OPTIONS                                                                             \
	{ "hosts", required_argument, NULL, OPTION_HOSTS },                                        \
	{ "duration", required_argument, NULL, 'd' },                                              \
	{ "frequency", required_argument, NULL, 'F' },                                             \
	{ "token-file", required_argument, NULL, OPTION_TOKEN_FILE },                              \
	{ "ca-file", required_argument, NULL, OPTION_CA_FILE },                                    \
	{ "insecure", no_argument, NULL, OPTION_INSECURE },                                        \
	{ "timeout", required_argument, NULL, OPTION_TIMEOUT }
// clang-format on

struct agents {
	VEC(const char *) lists; /* the values of --hosts */
	const char *token_file;
	bool is_insecure;
	struct fleet_request request;

	/* After agents_open(). */
	struct hosts hosts;
	char *token;
};

/* The defaults. */
struct agents agents_new(uint32_t hz, size_t max_answer_size);
void agents_deinit(struct agents *agents);

/* For any of AGENTS_OPTIONS; the value is in optarg. Fails for wrong usage. */
int agents_take_option(struct agents *agents, int option, struct error *err);

/* As refuse_operands(), but it takes the word for an address, and shows no password. */
int agents_refuse_operands(int argc, char **argv, struct error *err);

/* Reads the lists and the token, and says what is wrong. Returns the exit status. */
int agents_open(struct agents *agents, const struct command *command);
