/* The names of C++ and Rust templates, whose arguments can run to thousands of characters. */
#pragma once

/*
 * With `filler` in place of each outermost <ARGUMENTS>, so "<...>" gives std::map<...>::at. A name
 * whose brackets do not pair up stays whole. The caller frees it.
 */
char *name_without_arguments(const char *name, const char *filler);
