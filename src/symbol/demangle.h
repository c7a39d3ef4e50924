/* Turns symbols into the names that people read. */
#pragma once

/*
 * The name to show for a symbol: demangled (C++, Rust), and without parameters, return type, hash,
 * version or clone suffix. The caller frees it.
 */
char *demangle_for_display(const char *symbol);
