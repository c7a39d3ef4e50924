/* A secret that is kept in a file, since `ps` shows a command line to everyone. */
#pragma once

#include "base/error.h"

/*
 * Reads its one line, without a byte order mark or the white space around it. An empty file, more
 * lines and control characters are errors, which name the file. The caller frees `*token`.
 */
int http_token_read(const char *path, char **token, struct error *err);

/* Where a server finds newer secrets. A NULL path is of one that stays as it is. */
struct http_secret_files {
	const char *token, *tls_cert, *tls_key;
	void (*log)(void *context, const char *line); /* on any thread */
	void *context;
};
