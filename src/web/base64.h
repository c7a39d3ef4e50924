/* For what the page carries inside itself. */
#pragma once

#include <stddef.h>

/* With padding, on one line. The caller frees it. */
char *base64_encode(const void *bytes, size_t size);
