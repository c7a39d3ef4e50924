/* --per-device DIR: one profile for each device. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/* Makes the folder, with the caller's rights, and fails now if it cannot take files. */
int per_device_prepare(const char *folder, struct error *err);

/* Says which files it wrote, and which devices had no samples. */
int per_device_write(const struct profile *profile, const char *folder, struct error *err);
