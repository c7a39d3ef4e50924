/* The secret that a client must show. */
#pragma once

#include <stdbool.h>

/* 128 random bits, in hex. The caller frees it. */
char *http_token_new(void);

/* Its time does not tell how much of `given`, which may be NULL, is right. */
bool http_token_matches(const char *token, const char *given);
