/* The user behind sudo. Without sudo that is ourselves, and all of this does nothing. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* From here on, it is as if there were no sudo. */
void caller_forget(void);

/* The first call of any of these must come before there are threads. */
uid_t caller_uid(void);

/* The caller's home folder, or NULL. */
const char *caller_home(void);

/*
 * From here to the end of the scope, files are opened and made with the caller's rights.
 * Scopes may nest, and other threads keep their rights.
 */
#define WITH_CALLER_RIGHTS                                                                         \
	__attribute__((cleanup(caller_rights_end), unused)) bool caller_scope =                    \
		caller_rights_begin()

bool caller_rights_begin(void);
void caller_rights_end(const bool *began);

/* For a child about to exec: becomes the caller for good. Returns 0 or a negative errno. */
int caller_become(void);
