/* Names for files, out of untrusted text. */
#pragma once

#include "base/pool.h"

/*
 * A name that is not in `taken`, and now is. It keeps letters, digits, the characters of `kept`,
 * and after its start also "-.+"; the rest become "_". Names that come out alike get a number. The
 * caller frees it.
 */
char *file_name_claim(struct pool *taken, const char *text, const char *kept);
