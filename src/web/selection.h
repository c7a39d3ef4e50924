/* A part of what the viewer shows, as a profile to hand to pprof. */
#pragma once

#include "web/dataset.h"

struct selection_options {
	bool keeps_times; /* if all are real. Without them, pprof has far less to read */
	/* If set, only the sample types that both have are kept: pprof compares no others. */
	const struct datasets *pair;
	double scale; /* for the values, unless it is 0. pprof itself cannot compare by rate */
};

/* A new profile of what matches. */
int selection_copy(const struct dataset *dataset, const struct filter *filter,
		   const struct selection_options *options, struct profile **out,
		   struct error *err);
