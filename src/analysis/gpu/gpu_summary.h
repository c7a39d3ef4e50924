/* What each GPU did, and why it idled. */
#pragma once

#include "analysis/gpu/devices.h"
#include "analysis/own_code.h"
#include "analysis/tally.h"

/* The tallies are sorted. Names are strings of the profile; lines and calls are texts of `code`. */
struct gpu_work {
	struct gpu sum;
	const char *model;
	struct tally operations;	    /* by name */
	struct tally launches;		    /* by name and line */
	struct tally causes;		    /* of the idle time that is the host's, by line */
	struct tally calls;		    /* the same, by line and call */
	int64_t estimated_ns, stackless_ns; /* GPU time on borrowed launch stacks, and on none */
};

/* All zeros is an empty one. */
struct gpu_summary {
	struct device_table devices;
	struct own_code code;
	VEC(struct gpu_work) each; /* as in devices.gpus */
	struct gpu_work all;	   /* it has a busy time if each has */
};

void gpu_summary_build(struct gpu_summary *summary, const struct profile *profile);
void gpu_summary_deinit(struct gpu_summary *summary);
