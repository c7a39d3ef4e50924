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
	vec_u32 unknown_pids; /* that are yet to be described */
	uint64_t start_ns, stop_ns, epoch_offset_ns;
	uint64_t next_cpu_check_ns, next_sweep_ns;
	int usual_nice;

	struct kernel_symbols kernel_symbols;

	struct profile_builder *builder;     /* its one profile, unless it is cut into windows */
	uint32_t trigger_users[MAX_STREAMS]; /* windows */
};

/* Once it has been polled up to a time: has all waiting before then recorded, also of open waits.
 */
void session_cut_waits(struct session *session, uint64_t until_ns);
