/* The OpenCL front end: a layer, which the ICD loader puts between application and driver. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include "shim/shim.h"

/* The next layer's functions, or the driver's. */
extern cl_icd_dispatch next;

/* queues.c: every queue is made with profiling, so that it can be timed later. */

struct queue {
	cl_command_queue handle;
	struct queue *older;
	cl_device_id device_id;
	int device; /* its index in the channel, or -1 */
	uint32_t stream;
	bool hides_profiling;		      /* the application did not ask for it */
	size_t asked_size;		      /* in bytes, of the next */
	cl_queue_properties asked[2 * 8 + 1]; /* the application's list, if it is hidden */
};

void queues_fill_layer(cl_icd_dispatch *layer);

/* NULL if the queue is not valid, or for lack of memory. */
const struct queue *queue_find(cl_command_queue handle);

/* commands.c: the commands whose events have not been read yet. */

extern const struct front_end opencl_front_end;

struct command {
	cl_event event;
	struct launch launch;
	int64_t returned_ns; /* when the launching call did */
	struct operation operation;
};

/* Takes over one reference to the event. */
void commands_add(const struct command *command);

/* Call it when the application has waited for the device. */
void commands_after_wait(void);
