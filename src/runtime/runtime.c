#include "runtime/runtime.h"

const struct runtime *const runtimes[RUNTIME_COUNT] = {
#define RUNTIME(name) &name##_runtime,
#include "runtimes.inc"
#undef RUNTIME
};

uint32_t runtimes_with_walkers(void)
{
	uint32_t set = 0;

	for (size_t i = 0; i < RUNTIME_COUNT; i++)
		set |= (uint32_t)(runtimes[i]->walker != NO_WALKER) << i;
	return set;
}

uint32_t runtimes_walkers(uint32_t left_out)
{
	uint32_t walkers = 0;

	for (size_t i = 0; i < RUNTIME_COUNT; i++)
		if (runtimes[i]->walker && !(left_out & 1u << i))
			walkers |= 1u << runtimes[i]->walker;
	return walkers;
}
