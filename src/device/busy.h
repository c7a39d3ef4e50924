/* How busy the devices themselves are, where their drivers tell. */
#pragma once

#include "device/fdinfo.h"
#include "device/users.h"

struct gauge {
	double percent_sum;
	uint32_t readings;
};

/* All zeros is one that has not begun. */
struct busy_meter {
	uint64_t start_ns, last_ns;
	struct engine_times engines;
	VEC(struct gauge) gauges; /* by device */
	struct nvml *nvml;
};

/* It can begin anew afterwards. */
void busy_meter_deinit(struct busy_meter *meter);

/* The first call begins the measurement. It also gives `users` what NVML knows of processes. */
void busy_meter_poll(struct busy_meter *meter, const struct inventory *inventory,
		     struct device_users *users, uint64_t now_ns);

/* Between the first and the last poll; negative if unknown. */
double busy_meter_percent(const struct busy_meter *meter, int device);
