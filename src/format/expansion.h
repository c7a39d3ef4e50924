/*
 * Limits on what a profile spells out to.
 *
 * A profile holds each text once, and its stacks share their callers. Views and writers spell them
 * out, so a small file could cost them any time and memory.
 */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/* Fails if a stack, or all texts together, would be too large. For a profile out of a file. */
int expansion_check(const struct profile *profile, struct error *err);
