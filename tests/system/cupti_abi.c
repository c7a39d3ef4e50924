/*
 * Compares src/shim/cuda/abi.h with NVIDIA's headers as it compiles. As
 * it runs, the real libcupti tells how long its records are.
 */
#include <cupti.h>
#include <stdio.h>

#include "shim/cuda/abi.h"

#define SAME_FIELD(ours, field, theirs, their_field)                                               \
	_Static_assert(offsetof(struct ours, field) == offsetof(theirs, their_field) &&            \
			       sizeof(((struct ours *)0)->field) ==                                \
				       sizeof(((theirs *)0)->their_field),                         \
		       #theirs "." #their_field);
#define SAME(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #theirs);

#define OPERATION(ours, theirs)                                                                    \
	SAME_FIELD(ours, kind, theirs, kind)                                                       \
	SAME_FIELD(ours, start, theirs, start)                                                     \
	SAME_FIELD(ours, end, theirs, end)                                                         \
	SAME_FIELD(ours, device, theirs, deviceId)                                                 \
	SAME_FIELD(ours, stream, theirs, streamId)
#define DIRECTION(theirs)                                                                          \
	SAME_FIELD(memory_activity, direction, theirs, copyKind)                                   \
	SAME_FIELD(memory_activity, source, theirs, srcKind)                                       \
	SAME_FIELD(memory_activity, target, theirs, dstKind)

#define CHECK_Kernel(theirs)                                                                       \
	OPERATION(kernel_activity, theirs)                                                         \
	SAME_FIELD(kernel_activity, correlation, theirs, correlationId)                            \
	SAME_FIELD(kernel_activity, name, theirs, name)
#define CHECK_Memcpy(theirs)                                                                       \
	OPERATION(memory_activity, theirs)                                                         \
	DIRECTION(theirs)                                                                          \
	SAME_FIELD(memory_activity, correlation, theirs, correlationId)
#define CHECK_MemcpyPtoP(theirs)                                                                   \
	OPERATION(memory_activity, theirs)                                                         \
	DIRECTION(theirs)                                                                          \
	SAME_FIELD(memory_activity, peer.correlation, theirs, correlationId)
#define CHECK_Memset(theirs)                                                                       \
	OPERATION(memory_activity, theirs)                                                         \
	SAME_FIELD(memory_activity, correlation, theirs, correlationId)                            \
	SAME_FIELD(memory_activity, memset.memory, theirs, memoryKind)
#define CHECK_Device(theirs)                                                                       \
	SAME_FIELD(device_activity, id, theirs, id)                                                \
	SAME_FIELD(device_activity, uuid, theirs, uuid)                                            \
	SAME_FIELD(device_activity, is_visible, theirs, isCudaVisible)                             \
	SAME_FIELD(device_activity, is_mig, theirs, isMigEnabled)                                  \
	SAME_FIELD(device_activity, mig_uuid, theirs, migUuid)

/* The test lists each version of each record that the headers have, since 11.8. */
#include "records.inc"

SAME_FIELD(api_call, site, CUpti_CallbackData, callbackSite)
SAME_FIELD(api_call, function, CUpti_CallbackData, functionName)
SAME_FIELD(api_call, arguments, CUpti_CallbackData, functionParams)
SAME_FIELD(api_call, result, CUpti_CallbackData, functionReturnValue)
SAME_FIELD(api_call, correlation, CUpti_CallbackData, correlationId)

SAME(0, offsetof(cuLaunchKernel_params, f))
SAME(0, offsetof(cuLaunchKernel_ptsz_params, f))
SAME(0, offsetof(cuLaunchCooperativeKernel_params, f))
SAME(0, offsetof(cuGraphLaunch_params, hGraph))
SAME(sizeof(void *), offsetof(cuLaunchKernelEx_params, f))

SAME(RESULT_TOO_NEW_FOR_DRIVER, CUPTI_ERROR_NOT_INITIALIZED)
SAME(RESULT_TAKEN, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
SAME(DOMAIN_DRIVER, CUPTI_CB_DOMAIN_DRIVER_API)
SAME(SITE_ENTER, CUPTI_API_ENTER)
SAME(FLUSH_FORCED, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)
SAME(KIND_COPY, CUPTI_ACTIVITY_KIND_MEMCPY)
SAME(KIND_MEMSET, CUPTI_ACTIVITY_KIND_MEMSET)
SAME(KIND_DEVICE, CUPTI_ACTIVITY_KIND_DEVICE)
SAME(KIND_KERNEL, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
SAME(KIND_PEER_COPY, CUPTI_ACTIVITY_KIND_MEMCPY2)
SAME(1, CUPTI_API_VERSION >= OLDEST_CUPTI && CUPTI_API_VERSION < UNKNOWN_CUPTI)

/* Each function must exist, and take as many arguments as we give it. */
#define COUNT_(a, b, c, d, count, ...) count
#define ZEROES_1 0
#define ZEROES_2 0, 0
#define ZEROES_3 0, 0, 0
#define ZEROES_4 0, 0, 0, 0
#define ZEROES(...) COUNT_(__VA_ARGS__, ZEROES_4, ZEROES_3, ZEROES_2, ZEROES_1)
#define IN_CUPTI(name, ...) SAME(sizeof(int), sizeof(cupti##name(ZEROES(__VA_ARGS__))))
#define IN_DRIVER(name, ...) SAME(sizeof(int), sizeof(cu##name(ZEROES(__VA_ARGS__))))
CUPTI_FUNCTIONS(IN_CUPTI)
DRIVER_FUNCTIONS(IN_DRIVER)

static int steps_over(uint32_t kind, size_t needed)
{
	uint64_t buffer[128] = { 0 };
	CUpti_Activity *record = NULL;

	for (size_t i = 0; i < 128; i++)
		buffer[i] = kind;
	for (int i = 0; i < 2; i++) {
		if (cuptiActivityGetNextRecord((uint8_t *)buffer, sizeof(buffer), &record))
			return 0;
	}
	return (size_t)((char *)record - (char *)buffer) >= needed;
}

/* Prints the driver's calls, as ids and names. It fails if a record is shorter than we think. */
int main(void)
{
	for (uint32_t id = 1; id < 4096; id++) {
		const char *name;

		if (!cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) && name)
			printf("%u %s\n", id, name);
	}
	return !(steps_over(KIND_KERNEL, sizeof(struct kernel_activity)) &&
		 steps_over(KIND_COPY, sizeof(struct memory_activity)) &&
		 steps_over(KIND_MEMSET, sizeof(struct memory_activity)) &&
		 steps_over(KIND_PEER_COPY, sizeof(struct memory_activity)) &&
		 steps_over(KIND_DEVICE, sizeof(struct device_activity)));
}
