/* Adds up the engine time that DRM and accel drivers report for each open file, a "client". */
#pragma once

#include "base/intmap.h"
#include "base/vec.h"

/* One kind of engine of one device. */
struct engine {
	int device;
	uint64_t name_hash;
	double busy_ns; /* divided by the number of such engines */
};

/* The last counts of one client on one engine. */
struct engine_reading {
	uint64_t busy, total_cycles;
	uint64_t time_ns;
};

/* All zeros is an empty one. */
struct engine_times {
	VEC(struct engine) engines;
	VEC(struct engine_reading) readings;
	struct intmap reading_ids; /* by a hash of the device, the client and the engine */
};

void engine_times_deinit(struct engine_times *times);

/*
 * Takes in the text of /proc/PID/fdinfo/FD. A client that is new is known not to have existed at
 * `absent_ns`; with 0 there, it counts from now.
 */
void engine_times_add(struct engine_times *times, int device, const char *fdinfo, uint64_t now_ns,
		      uint64_t absent_ns);

/* Of the device's busiest engine since an earlier copy of `engines`; negative if it has none. */
double engine_times_busy_ns(const struct engine_times *times, const struct engine_times *earlier,
			    int device);
