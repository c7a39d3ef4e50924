/* Chrome's trace JSON. */
#pragma once

#include "format/format.h"

/* The argument of a metadata event that gives the time base. */
#define TRACE_BASE_KEY "start_time_since_epoch_in_micros"

/*
 * What ctprof adds, so that a trace reads back as it was: a member of events, and metadata events
 * for the fields of a process and for the texts of links.
 */
#define TRACE_OWN_KEY "ctprof"
#define TRACE_ORIGIN_EVENT "ctprof_process"
#define TRACE_TEXT_EVENT "ctprof_text"

bool trace_matches(struct bytes head);
int trace_read(struct import *import, struct error *err);
int trace_write(const struct profile *profile, const struct measure *measure, FILE *to,
		struct error *err);
