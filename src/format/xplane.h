/*
 * XPlane, the protobuf format of XProf, TensorBoard's profiler, which JAX and TensorFlow write. A
 * file is a space of planes, one for the host and one for each device. A plane has lines, such as
 * threads or streams, and a line has events. Events and their stats, which are named values, refer
 * to names that their plane lists.
 */
#pragma once

#include "format/format.h"

/* The numbers of the fields. */
enum {
	XSPACE_PLANES = 1,
	XSPACE_ERRORS = 2,
	XSPACE_HOSTNAMES = 4,

	XPLANE_ID = 1,
	XPLANE_NAME = 2,
	XPLANE_LINES = 3,
	XPLANE_EVENT_NAMES = 4, /* a map, as is the next */
	XPLANE_STAT_NAMES = 5,
	XPLANE_STATS = 6,

	XMAP_KEY = 1,
	XMAP_VALUE = 2,

	XNAME_ID = 1,
	XNAME_NAME = 2,
	XNAME_DISPLAY_NAME = 4,
	XNAME_STATS = 5, /* those of all events of that name */

	XLINE_ID = 1,
	XLINE_NAME = 2,
	XLINE_START_NS = 3,
	XLINE_EVENTS = 4,

	XEVENT_NAME_ID = 1,
	XEVENT_OFFSET_PS = 2, /* from the line's start */
	XEVENT_DURATION_PS = 3,
	XEVENT_STATS = 4,
	XEVENT_OCCURRENCES = 5, /* in place of an offset, for a sum of events */

	XSTAT_NAME_ID = 1,
	XSTAT_DOUBLE = 2,
	XSTAT_UNSIGNED = 3,
	XSTAT_SIGNED = 4,
	XSTAT_TEXT = 5,
	XSTAT_TEXT_ID = 7, /* a text that is listed as a stat's name */
};

#define XPLANE_HOST "/host:CPU"
#define XPLANE_GPU_PREFIX "/device:GPU:"
#define XPLANE_STREAM_PREFIX "Stream #"
#define XPLANE_TASK "Task Environment"

/* The stats that mean something here. */
enum xplane_stat {
	XSTAT_OTHER,
	XSTAT_START_TIME,
	XSTAT_STOP_TIME,
	XSTAT_PROCESS_ID,
	XSTAT_MODEL,
	XSTAT_VENDOR,
	XSTAT_CORRELATION,
	XSTAT_MODULE,
	XSTAT_SCOPES,
	XSTAT_OPERATOR,

	/* What ctprof adds. A line's first event tells its track. */
	XSTAT_CATEGORY,
	XSTAT_GROUP,
	XSTAT_INPUT,
	XSTAT_PID,
	XSTAT_OWN_PID,
	XSTAT_TID,
	XSTAT_THREAD,
	XSTAT_PROCESS_FIELDS, /* in the order of process_fields */
	XSTAT_LINK_FIELDS = XSTAT_PROCESS_FIELDS + 6,
	XSTAT_COUNT = XSTAT_LINK_FIELDS + 3,
};

extern const char *const xplane_stat_names[XSTAT_COUNT];

bool xplane_matches(struct bytes head);
int xplane_read(struct import *import, struct error *err);

/* Fails with -EOVERFLOW for a profile that is too large or too long. */
int xplane_write(const struct profile *profile, const struct measure *measure, FILE *to,
		 struct error *err);
