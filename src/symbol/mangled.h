/* Demangles names that a target or a file has given us, in a confined worker. */
#pragma once

#include "profile/profile.h"

/*
 * For the frames of the mappings with this name. NULL is all but a GPU's operations, which keep the
 * names that their trace has. One that the worker fails at stays mangled.
 */
void symbolize_mangled(struct profile *profile, const char *mapping);
