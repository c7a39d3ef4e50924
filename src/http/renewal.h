/* Keeps a server's token and certificate in step with their files. */
#pragma once

#include "base/vec.h"
#include "http/libraries.h"
#include "http/secrets.h"

/* Start with the files, and zeros. */
struct http_renewal {
	const struct http_secrets *files;
	_Atomic bool lacks_token;

	/* The accepting thread's. */
	char *tried_cert, *tried_key;
	VEC(gnutls_certificate_credentials_t) credentials; /* connections may still use old ones */
};

void http_renewal_deinit(struct http_renewal *renewal);

/* What the token's file holds now, or NULL. The caller frees it. */
char *http_renewal_token(struct http_renewal *renewal);

/* Before a handshake: gives the session the newest certificate that has matched its key. */
void http_renewal_certify(struct http_renewal *renewal, gnutls_session_t session);
