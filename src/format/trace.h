/* Chrome's trace JSON. */
#pragma once

#include "format/format.h"

/* The argument of a metadata event that gives the time base. */
#define TRACE_BASE_KEY "start_time_since_epoch_in_micros"

bool trace_matches(struct bytes head);
int trace_read(struct import *import, struct error *err);
int trace_write(const struct profile *profile, const struct measure *measure, FILE *to,
		struct error *err);
