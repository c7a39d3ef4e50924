/* --per-device DIR, of `record` and `convert`: a file for each device of a profile. */
#pragma once

#include "analysis/gpu/devices.h"
#include "base/error.h"

/* Makes the folder, with the caller's rights, and fails now if it cannot take files. */
int per_device_prepare(const char *folder, struct error *err);

/* Says which files it wrote, and which devices had no samples. */
int per_device_write(const struct profile *profile, const char *folder, struct error *err);
