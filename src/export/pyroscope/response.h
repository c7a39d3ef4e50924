/* What the end of a request means for its part. */
#pragma once

#include "http/client.h"

enum push_verdict {
	PUSH_TAKEN,
	PUSH_OUTAGE,	/* no answer, or one that says that the server is away */
	PUSH_FAILING,	/* the server failed, perhaps because of this part */
	PUSH_THROTTLED, /* over the rate limit */
	PUSH_SET_UP,	/* wrong credentials, address or certificate: an operator can mend it */
	PUSH_REFUSED,	/* this part will never be taken */
};

enum push_verdict push_judge(const struct http_outcome *outcome);

/* "status 400: invalid_argument: ...", without `secret`, which may be NULL. The caller frees it. */
char *push_explain(const struct http_outcome *outcome, const char *secret);
