/* When each GPU was busy. Once that is worked out, any range costs only two searches. */
#pragma once

#include "analysis/gpu/gpus.h"
#include "analysis/heatmap.h"

/* Operations that overlap or touch. Times are offsets on the profile's timeline. */
struct busy_stretch {
	int64_t start_ns, end_ns;
	int64_t before_ns; /* the length of all earlier ones */
};

typedef VEC(struct busy_stretch) busy_list;

/* A GPU; or, where several ranks share one, the part of one rank. */
struct lane {
	const struct gpu *gpu;
	const char *rank;
	bool is_part;
	int64_t start_ns,
		end_ns; /* of all that is known of it: operations, and waits for the host */
	busy_list busy;
	busy_list working; /* the same without collectives, which mostly wait for other ranks */
};

/* All zeros is an empty one. The profile must outlive it. */
struct lanes {
	struct gpu_list gpus;
	VEC(struct lane) list; /* in the order of the GPUs, each before its parts */
	bool has_times;	       /* without them, no lane has stretches or parts */
};

void lanes_build(const struct profile *profile, struct lanes *lanes);
void lanes_deinit(struct lanes *lanes);

/* {gpus: [{busy, collective}]}: the time in each cell, and that in which only collectives ran. */
int lanes_write_json(const struct lanes *lanes, const struct heatmap_grid *grid, FILE *to,
		     struct error *err);
