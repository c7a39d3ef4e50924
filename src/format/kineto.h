/* What the traces of Kineto, which is torch.profiler's tracer, mean beyond Chrome's format. */
#pragma once

#include "base/clock.h"
#include "base/json_read.h"
#include "profile/slices.h"

#define KINETO_KERNEL "kernel"
#define KINETO_COPY "gpu_memcpy"
#define KINETO_MEMSET "gpu_memset"
#define KINETO_LAUNCH "cuda_runtime"
#define KINETO_GROUP_KEY "Process Group Name"

/* The category of the slices that ctprof makes of gpu_idle. */
#define IDLE_CATEGORY "gpu_idle"

/* The clocks of host and device differ a little. An operation that is earlier has no true time. */
#define KINETO_MAX_LEAD_NS (60 * (int64_t)NS_PER_S)

/* What a slice of this category is, if its arguments bear that out. */
enum slice_role kineto_role(const char *category);

/* The category for an operation of which only the name is known. */
const char *kineto_operation_category(const char *name);

#define KINETO_SCRIPT_OBJECT "[python]"
bool kineto_is_script(const char *category);

/* Cuts `ProfilerStep#3` to `ProfilerStep`, so that steps add up as one frame. */
void kineto_drop_step_number(char *name);

/* Whether it only marks for how long the profiler ran. */
bool kineto_is_own_span(const struct slices *slices, const struct slice *slice);

/* Gives a slice that has its category and track a role, and a link. */
void kineto_read_arguments(struct slices *slices, struct slice *slice, struct json_ref arguments);

/* After the last event: gives each GPU a process of its own, and reads rank, host and models. */
void kineto_finish(struct slices *slices, struct json_ref top);

/* The name of a file's GPU. */
uint32_t kineto_device(struct slices *slices, int64_t ordinal);

/* The number that a device's name ends in, or 0. */
int64_t kineto_device_ordinal(const char *device);

/* "GPU 2" for gpu-2. A device that has a driver's name is just "GPU". */
uint32_t kineto_device_labels(struct slices *slices, uint32_t device);
