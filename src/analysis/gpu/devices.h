/* A profile's time by device, and the facts that tell it. */
#pragma once

#include "analysis/gpu/gpus.h"
#include "profile/measure.h"

#define DEVICE_LABEL "device"
#define DEVICE_CPU "cpu"
#define DEVICE_SHARED_SUFFIX "-shared"

struct device_row {
	char *name;
	char *description;   /* model and bus address */
	uint32_t number;     /* from 1; 0 for DRIVER-shared, which is no device */
	double busy_percent; /* negative if unknown */

	bool has_samples; /* of any type */
	int64_t samples, cpu_ns, off_cpu_ns;
	const struct gpu
		*gpu; /* or NULL. Rows with GPUs may share a name, and differ in its place */
};

/* All zeros is an empty one. */
struct device_table {
	VEC(struct device_row) rows;
	uint32_t device_count;	   /* the N of "Device I of N" */
	bool has_cpu, has_off_cpu; /* whether the profile tells these times */
	struct gpu_list gpus;	   /* its texts are the profile's */
};

void device_table_deinit(struct device_table *table);

/* Appends a row, and gives it the next number unless it is DRIVER-shared. */
struct device_row *device_table_add(struct device_table *table, const char *name,
				    const char *description);

/* Its name, and its GPU's place. The caller frees it. */
char *device_row_title(const struct device_row *row);

/* Sums up the samples, once. A device that only a label names gets a row too, as does each GPU. */
void device_table_count(struct device_table *table, const struct profile *profile);

/*
 * Fills an empty table from a profile's facts, which may be those of several, and counts.
 * Returns whether there was any fact on a device.
 */
bool device_table_read(struct device_table *table, const struct profile *profile);

/* Puts the fact of each row, or of `only`, in place of the profile's facts on devices. */
void device_table_write(const struct device_table *table, const struct device_row *only,
			struct profile *profile);

/* Before a merge, in which a GPU's fact may meet those of its namesakes. */
void device_facts_tell_places(struct profile *profile);

/* The samples of one row, with its fact. The caller frees it. */
struct profile *device_table_select(const struct device_table *table, const struct device_row *row,
				    const struct profile *profile);

/* {devices: [{name, description, samples, cpu_ns}]}, and what else is known of each. */
void device_table_write_json(const struct device_table *table, FILE *to);
