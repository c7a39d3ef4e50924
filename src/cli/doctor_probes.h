/* What `ctprof doctor` tries. Each probe goes by trying, and never by a version. */
#pragma once

#include "base/error.h"

enum finding {
	FINDING_OK,
	FINDING_LACK,
	FINDING_UNTRIED, /* for want of something that an earlier probe has told */
};

struct probe {
	const char *group, *name; /* the names are released: they are in --json */
	/* `told` gets what works, or else what that costs, its cause and the remedy. */
	enum finding (*run)(struct error *told);
};

#define PROBE_BPF_SAMPLER "BPF sampler"
#define PROBE_PROC "/proc"
#define PROBE_PERF_SAMPLER "perf sampler"

/* They must run in this order. An entry without a name comes last. */
extern const struct probe probes[];
