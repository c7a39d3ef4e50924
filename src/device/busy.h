/* How busy the devices themselves are, where their drivers tell. */
#pragma once

#include "device/fdinfo.h"
#include "device/users.h"

struct gauge {
	double percent_sum;
	uint64_t readings;
};

/* All zeros is one that has not begun. */
struct busy_meter {
	uint64_t start_ns, last_ns;
	struct engine_times engines;
	VEC(struct gauge) gauges;	/* by device */
	VEC(struct gauge) nvml_counted; /* of NVML's sums, by device */
};

/* It can begin anew afterwards. */
void busy_meter_deinit(struct busy_meter *meter);

/* The first call begins the measurement. */
void busy_meter_poll(struct busy_meter *meter, const struct inventory *inventory,
		     struct device_users *users, uint64_t now_ns);

/* A copy of the counts so far, to measure from. It needs a deinit, and is never polled. */
struct busy_meter busy_meter_mark(const struct busy_meter *meter);

/* From a mark (all zeros for the first poll) to the last poll; negative if unknown. */
double busy_meter_percent(const struct busy_meter *meter, const struct busy_meter *mark,
			  int device);
