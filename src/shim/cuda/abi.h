/*
 * The little that the shim needs of CUPTI's binary interface, from 11.8 to 13. Later versions of a
 * record only add to its end. tests/system/cupti_abi.c compares this with the real headers.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define OLDEST_CUPTI 18	     /* 11.8 */
#define UNKNOWN_CUPTI 140000 /* from here on, a record might have another form */

enum {
	RESULT_TOO_NEW_FOR_DRIVER = 15,
	RESULT_TAKEN = 39,
	DOMAIN_DRIVER = 1,
	SITE_ENTER = 0,
	FLUSH_FINISHED = 0, /* only the buffers in which every operation has finished */
	FLUSH_FORCED = 1,
};

enum activity_kind {
	KIND_COPY = 1,
	KIND_MEMSET = 2,
	KIND_DEVICE = 8,
	KIND_KERNEL = 10, /* the kind that lets kernels run at once */
	KIND_PEER_COPY = 22,
};

struct api_call {
	uint32_t site;
	const char *function;
	void *const *arguments; /* for launches, where the first two are pointers */
	const int *result;	/* at the exit */
	uint8_t skipped[32];
	uint32_t correlation;
};

struct kernel_activity {
	uint32_t kind;
	uint64_t skipped, start, end, completed;
	uint32_t device, context, stream;
	uint8_t shape[40];
	uint32_t correlation;
	uint64_t grid;
	const char *name;
};

/* Of copies, peer copies and memsets. */
struct memory_activity {
	uint32_t kind;
	uint8_t direction, source, target; /* not in a memset */
	uint64_t bytes, start, end;
	uint32_t device, context, stream;
	uint32_t correlation; /* not in a peer copy */
	union {
		struct {
			uint16_t flags, memory;
		} memset;
		struct {
			uint32_t skipped[3], correlation;
		} peer;
	};
};

struct device_activity {
	uint32_t kind;
	uint8_t skipped[108];
	uint32_t id, has_ecc;
	uint8_t uuid[16];
	const char *name;
	uint8_t is_visible, is_mig;
	uint8_t more_skipped[14];
	uint8_t mig_uuid[16];
};

typedef void api_callback(void *user, uint32_t domain, uint32_t id, const struct api_call *call);
typedef void buffer_request(uint8_t **buffer, size_t *size, size_t *max_records);
typedef void buffer_return(void *context, uint32_t stream, uint8_t *buffer, size_t size,
			   size_t used);

/* Each returns an int, which is 0 for success. The names lack their prefixes, "cupti" and "cu". */
/* clang-format off */
#define CUPTI_FUNCTIONS(X) \
	X(GetVersion, uint32_t *version) \
	X(GetTimestamp, uint64_t *time) \
	X(Subscribe, void **subscriber, api_callback *callback, void *user) \
	X(Unsubscribe, void *subscriber) \
	X(GetCallbackName, uint32_t domain, uint32_t id, const char **name) \
	X(EnableCallback, uint32_t is_on, void *subscriber, uint32_t domain, uint32_t id) \
	X(ActivityRegisterCallbacks, buffer_request *request, buffer_return *give_back) \
	X(ActivityEnable, uint32_t kind) \
	X(ActivityEnableAndDump, uint32_t kind) \
	X(ActivityDisable, uint32_t kind) \
	X(ActivityFlushAll, uint32_t how) \
	X(ActivityGetNextRecord, uint8_t *buffer, size_t used, void **record) \
	X(ActivityGetNumDroppedRecords, void *context, uint32_t stream, size_t *count)

#define DRIVER_FUNCTIONS(X) \
	X(DeviceGet, int *device, int ordinal) \
	X(DeviceGetName, char *name, int size, int device) \
	X(DeviceGetPCIBusId, char *bus, int size, int device) \
	X(DeviceGetUuid_v2, uint8_t *uuid, int device)
/* clang-format on */
