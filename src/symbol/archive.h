/* Stores all that is needed to name a profile in a binary cache. */
#pragma once

#include "symbol/binaries.h"
#include "symbol/object_notes.h"

/*
 * Adds to `missing` what could not be had, and to `*count` the rest. Of split DWARF files, only
 * those that this profile needs are stored. Fails if the cache cannot be written.
 */
int archive_binaries(const struct profile *profile, struct binaries *binaries, const char *cache,
		     size_t *count, object_notes *missing, struct error *err);
