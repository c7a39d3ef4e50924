/* For the files that make up a session. */
#pragma once

#include "record/kernel_symbols.h"
#include "record/recorder.h"
#include "record/session.h"
#include "sampler/collector.h"

struct session {
	const struct session_options *options;
	struct device_watch *devices;
	kernel_ranges ranges;
	uint32_t ranges_version; /* the devices' code_version when they were read */
	struct error device_problem;

	struct collector *collector;
	struct sampler *sampler; /* the collector's */
	struct tables *tables;	 /* NULL unless the kernel unwinds */
	struct cgroups *cgroups;
	struct recorder *recorder;
	struct event_queue queue;
	uint64_t start_ns, stop_ns, epoch_offset_ns;
	uint64_t next_cpu_check_ns, next_sweep_ns;
	int usual_nice;

	struct kernel_symbols kernel_symbols;

	struct profile_builder *builder;    /* its one profile, unless it is cut into windows */
	uint32_t trigger_users[MAX_EVENTS]; /* windows */
};
