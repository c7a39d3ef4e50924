/* The one stored format: gzipped pprof. */
#pragma once

#include "format/format.h"

/* A sample's time is stored as this numeric label, in nanoseconds since the epoch. */
#define PPROF_TIME_LABEL "timestamp"
#define PPROF_TIME_UNIT "nanoseconds"

/* Writes it gzipped. */
int pprof_write(const struct profile *profile, int fd, struct error *err);

/* The same, into memory. The caller frees the bytes. */
int pprof_encode(const struct profile *profile, char **bytes, size_t *size, struct error *err);

/* From a message in memory. Nothing is lost but what no sample, location or line refers to. */
int pprof_parse(struct import *import, struct bytes message, struct error *err);

/* For the table of formats. */
bool pprof_matches(struct bytes head);
int pprof_import(struct import *import, struct error *err);
int pprof_export(const struct profile *profile, const struct measure *measure, FILE *to,
		 struct error *err);
