/* The telling part of a C++ name. Those of kernels run to thousands of characters. */
#pragma once

#include <stddef.h>

/*
 * At most `limit` bytes, which must be 8 or more. A longer name loses its return type, namespaces
 * and parameters, keeps only the names among its template arguments, and is then cut. The caller
 * frees it.
 */
char *short_name(const char *name, size_t limit);
