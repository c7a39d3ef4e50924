/* Which CPUs are on line. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/vec.h"

int cpus_online(vec_u32 *cpus, struct error *err);

/* True too if there is no telling. */
bool cpu_is_online(uint32_t cpu);
