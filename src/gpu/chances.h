/*
 * Chooses how many of each kernel's launches get a stack. A stack costs its thread some 20 µs, so a
 * process has a budget of them, which goes to its kernels in proportion to their recent time.
 */
#pragma once

#include "base/vec.h"
#include "shim/channel.h"

#define STACKS_PER_S 500

/* All zeros is an empty one. */
struct chances {
	struct class_use {
		float launches, time_ns; /* sums that fade */
		uint64_t last_launch;
	} classes[CHANNEL_CLASSES];
	double seconds; /* likewise */
};

void chances_count(struct chances *chances, const struct channel_record *record);

/* Writes each class's chance, as in struct channel. `seconds` have passed since the last call. */
void chances_set(struct chances *chances, double seconds, uint32_t *to);
