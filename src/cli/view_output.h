/* Keeps `view --html` from destroying a profile, as `view --html *.folded` would. */
#pragma once

#include "base/error.h"

/* Fails, as wrong usage, if `out` is one of the inputs, or holds something other than a page. */
int view_check_output(const char *out, struct error *err);
