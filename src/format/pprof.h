/* The one stored format: gzipped pprof. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/* A sample's time is stored as this numeric label, in nanoseconds since the epoch. */
#define PPROF_TIME_LABEL "timestamp"
#define PPROF_TIME_UNIT "nanoseconds"

int pprof_write(const struct profile *profile, int fd, struct error *err);
