/* How much more memory this process can take. */
#pragma once

#include <stdint.h>

/* The least bytes that its limits, its cgroups and the host leave. File caches count as free. */
uint64_t memory_headroom(void);
