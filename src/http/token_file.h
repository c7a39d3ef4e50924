/* A secret that is kept in a file, since `ps` shows a command line to everyone. */
#pragma once

#include "base/error.h"

/*
 * Reads its one line, without a byte order mark or the white space around it. An empty file, more
 * lines and control characters are errors, which name the file. The caller frees `*token`.
 */
int http_token_read(const char *path, char **token, struct error *err);
