/* The one stored format: gzipped pprof. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/* A sample's time is stored as this numeric label, in nanoseconds since the epoch. */
#define PPROF_TIME_LABEL "timestamp"
#define PPROF_TIME_UNIT "nanoseconds"

/* Gzipped or not. Nothing is lost but what no sample, location or line refers to. */
int pprof_read(int fd, struct profile **out, struct error *err);
int pprof_write(const struct profile *profile, int fd, struct error *err);
