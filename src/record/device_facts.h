/* The facts of a live recording on the host's CPU and accelerators. */
#pragma once

#include "device/watch.h"
#include "profile/profile.h"

/* The samples have their final labels. `busy_mark` is from the profile's start. */
void device_facts_add(struct profile *profile, const struct device_watch *watch,
		      const struct busy_meter *busy_mark);
