/* For tables of well-known names. */
#pragma once

#include <stdbool.h>

/* Whether a text matches any of some shell patterns, which spaces separate. `*` matches `/` too. */
bool name_matches(const char *text, const char *patterns);
