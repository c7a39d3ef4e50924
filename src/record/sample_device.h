/* Gathers the evidence in a sample, and gives the labels of its device. */
#pragma once

#include "device/attribution.h"
#include "profile/profile.h"
#include "record/kernel_ranges.h"

/* A device that the inventory does not have, such as one of OpenCL's. Strings of the profile. */
struct further_device {
	uint32_t name, description;
};

struct sample_devices {
	struct device_watch *watch; /* borrowed; NULL where all time is the CPU's */
	struct profile *profile;
	struct busy_meter busy_mark; /* at the profile's start */
	struct intmap names;	     /* strings of the profile, by owner_code() */
	VEC(struct further_device) further;
};

void sample_devices_deinit(struct sample_devices *devices);

/* `watch` may be NULL. The libraries are as in struct sample_facts. */
struct attribution sample_attribute(struct device_watch *watch, const kernel_ranges *ranges,
				    const struct event *event, const char *library,
				    const char *thread_library);

/* The text of the device label. */
uint32_t sample_devices_name(struct sample_devices *devices, struct owner owner);

/* Brings the labels so far up to date, after another profile's end has renumbered the devices. */
void sample_devices_follow_numbers(struct sample_devices *devices);

/* Gives the devices their final names, in the samples too, and adds the comments on them. */
void sample_devices_finish(struct sample_devices *devices);
