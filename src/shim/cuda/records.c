/* Turns CUPTI's activity records into operations. Only the shim's thread runs this. */
#include <stdio.h>
#include <string.h>

#include "shim/cuda/cuda.h"

/* As torch.profiler names them, by CUPTI's numbers. */
static const char *const directions[] = { "Unknown", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA",
					  "AtoD",    "DtoA", "DtoD", "HtoH", "PtoP" };
static const char *const memories[] = { "Unknown", "Pageable", "Pinned",	"Device",
					"Array",   "Managed",  "Device Static", "Managed Static" };
#define WORD(words, index) (words[(index) < COUNT_OF(words) ? (index) : 0])

/* By CUPTI's id. */
static struct device {
	bool has_uuid, is_added;
	uint8_t uuid[16];
	int index;
} devices[CHANNEL_DEVICES];

static uint64_t deferred_count;

static void note_device(const struct device_activity *record)
{
	if (record->id >= CHANNEL_DEVICES || !record->is_visible)
		return;
	struct device *device = &devices[record->id];

	*device = (struct device){ .has_uuid = true };
	memcpy(device->uuid, record->is_mig ? record->mig_uuid : record->uuid,
	       sizeof(device->uuid));
}

static void describe(struct channel_device *described, int handle)
{
	if (driver.DeviceGetName(described->model, sizeof(described->model) - 1, handle))
		*described->model = '\0';
	if (driver.DeviceGetPCIBusId(described->bus, sizeof(described->bus) - 1, handle))
		*described->bus = '\0';
	for (char *c = described->bus; *c; c++)
		*c |= *c >= 'A' ? 0x20 : 0; /* to lower case, whatever the locale */
}

/* Nothing promises that CUPTI's id is the driver's ordinal, so a uuid decides if there is one. */
static int add_device(uint32_t id)
{
	const struct device *device = &devices[id];
	struct channel_device described = { .api = API_CUDA, .ordinal = id };
	uint8_t uuid[16];
	int handle;

	if (device->has_uuid)
		channel_format_uuid(&described, device->uuid);
	for (uint32_t i = 0;
	     driver.DeviceGet && i < CHANNEL_DEVICES && !driver.DeviceGet(&handle, i); i++) {
		if (driver.DeviceGetUuid_v2(uuid, handle) ||
		    (device->has_uuid ? memcmp(uuid, device->uuid, sizeof(uuid)) != 0 : i != id))
			continue;
		described.ordinal = i;
		channel_format_uuid(&described, uuid);
		describe(&described, handle);
		break;
	}
	return channel_add_device(&described);
}

/* In the channel, or -1. */
static int device_index(uint32_t id)
{
	if (id >= CHANNEL_DEVICES)
		return -1;
	if (!devices[id].is_added)
		devices[id].index = add_device(id);
	devices[id].is_added = true;
	return devices[id].index;
}

struct activity {
	uint64_t start, end;
	uint32_t device, stream, correlation;
};

/* Returns false if the record is not of an operation. */
static bool read_activity(const void *record, struct activity *activity)
{
	const struct kernel_activity *kernel = record;
	const struct memory_activity *memory = record;

	switch (kernel->kind) {
	case KIND_KERNEL:
		*activity = (struct activity){ kernel->start, kernel->end, kernel->device,
					       kernel->stream, kernel->correlation };
		return true;
	case KIND_COPY:
	case KIND_MEMSET:
	case KIND_PEER_COPY:
		*activity = (struct activity){ memory->start, memory->end, memory->device,
					       memory->stream, memory->correlation };
		if (kernel->kind == KIND_PEER_COPY)
			activity->correlation = memory->peer.correlation;
		return true;
	case KIND_DEVICE:
		note_device(record);
		return false;
	default:
		return false;
	}
}

static uint32_t name_of(const void *record)
{
	const struct kernel_activity *kernel = record;
	const struct memory_activity *memory = record;
	char name[64];

	if (kernel->kind == KIND_KERNEL)
		return kernel->name ? channel_name(kernel->name) : 0;
	if (kernel->kind == KIND_MEMSET)
		snprintf(name, sizeof(name), "Memset (%s)", WORD(memories, memory->memset.memory));
	else
		snprintf(name, sizeof(name), "Memcpy %s (%s -> %s)",
			 WORD(directions, memory->direction), WORD(memories, memory->source),
			 WORD(memories, memory->target));
	return channel_name(name);
}

void records_write(const void *record)
{
	struct activity activity;
	struct operation operation;
	struct launch found;

	if (!read_activity(record, &activity))
		return;
	const struct launch *launch =
		calls_find_launch(activity.correlation, &found) ? &found : NULL;
	int device = device_index(activity.device);

	if (device < 0) {
		channel_count_loss(SHIM_DROPPED, 1);
	} else if (!clock_convert(activity.start, activity.end, launch, &operation)) {
		channel_count_loss(SHIM_UNTIMED, 1);
	} else {
		operation.name = name_of(record);
		operation.stream = activity.stream;
		operation.device = device;
		channel_write(&operation, launch);
	}
}

void records_write_or_defer(const void *record)
{
	struct activity activity;

	if (read_activity(record, &activity) && !activity.end)
		deferred_count++;
	else
		records_write(record);
}

void records_count_deferred(void)
{
	channel_count_loss(SHIM_UNTIMED, deferred_count);
	deferred_count = 0;
}

void records_count_untimed(const void *record)
{
	struct activity activity;

	if (read_activity(record, &activity))
		channel_count_loss(SHIM_UNTIMED, 1);
}
