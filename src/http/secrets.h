/* Tokens, passwords and TLS keys. They come from files, since `ps` shows a command line to all. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define HTTP_MAX_PEM_SIZE (1 << 20)

/* 128 random bits, in hex. The caller frees it. */
char *http_token_new(void);

/* Its time does not tell how much of `given`, which may be NULL, is right. */
bool http_token_matches(const char *token, const char *given);

/*
 * Reads a file's one line, without a byte order mark or the white space around it. An empty file,
 * more lines and control characters are errors, which name the file. The caller frees `*token`.
 */
int http_token_read(const char *path, char **token, struct error *err);

/* Whether it can be read again, unlike a pipe. `path` may be NULL. */
bool http_secret_is_renewable(const char *path);

/* A server's. Any of them may be NULL. */
struct http_secrets {
	/* The token is read anew for each request, and the certificate for each connection. */
	const char *token_file, *tls_cert_file, *tls_key_file;
	/* Taken as ?token=, a bearer token or a basic-auth password. NULL lets everyone in. */
	char *token;
	char *tls_cert, *tls_key; /* PEM text, for TLS 1.2 or later. NULL for plain HTTP */
};

/* Reads the files for the first time, and forgets those that cannot be read again. */
int http_secrets_read(struct http_secrets *secrets, struct error *err);
void http_secrets_deinit(struct http_secrets *secrets);
