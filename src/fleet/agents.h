/* Which agents `capture` and `monitor` ask, and how. */
#pragma once

#include "base/error.h"
#include "fleet/request.h"

/* It does not own its texts. */
typedef VEC(char *) word_list;

struct agents {
	word_list lists; /* the values of --hosts */
	const char *token_file;
	bool is_insecure;
	struct fleet_request request;

	/* After agents_open(). */
	struct hosts hosts;
	char *token;
};

void agents_deinit(struct agents *agents);

/* Reads the lists and the token. Wrong usage is -EINVAL. */
int agents_open(struct agents *agents, size_t max_response_size, struct error *err);
