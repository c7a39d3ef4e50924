/* A profile by device: as a table, and with --per-device DIR as one file for each. */
#pragma once

#include "analysis/devices.h"
#include "base/error.h"

void device_table_print(const struct device_table *table, FILE *to);

/* Makes the folder, with the caller's rights, and fails now if it cannot take files. */
int per_device_prepare(const char *folder, struct error *err);

/* Says which files it wrote, and which devices had no samples. */
int per_device_write(const struct profile *profile, const char *folder, struct error *err);
