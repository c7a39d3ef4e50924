/* Demangles names that a target has given us, in a confined worker. */
#pragma once

#include "profile/profile.h"

/* For the frames of the mappings with this name. One that the worker fails at stays mangled. */
void symbolize_mangled(struct profile *profile, const char *mapping);
