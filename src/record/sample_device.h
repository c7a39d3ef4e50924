/* Gathers the evidence in a sample, and gives the labels of its device. */
#pragma once

#include "device/attribution.h"
#include "profile/profile.h"
#include "record/kernel_ranges.h"

struct sample_devices {
	struct device_watch *watch;  /* borrowed; NULL where all time is the CPU's */
	const kernel_ranges *ranges; /* likewise */
	struct profile *profile;
	struct busy_meter busy_mark; /* at the profile's start */
	struct intmap names;	     /* strings of the profile, by owner_code() */
};

void sample_devices_deinit(struct sample_devices *devices);

/* `user_frames` are those that are trusted, of `process`; which is NULL if there are none. */
struct attribution sample_devices_attribute(struct sample_devices *devices,
					    const struct event *event,
					    const struct process *process,
					    const uint64_t *user_frames, size_t user_count);

/* Whether a kernel thread is at work for a device, or else a driver, that the targets use. */
bool sample_devices_serves_targets(struct sample_devices *devices, const struct event *event);

/* The text of the device label. */
uint32_t sample_devices_name(struct sample_devices *devices, struct owner owner);

/* Gives the devices their final names, in the samples too, and adds the comments on them. */
void sample_devices_finish(struct sample_devices *devices);
