/* A process's rank in a distributed job. Nothing else of its environment is kept. */
#pragma once

#include <stdint.h>

#include "base/cursor.h"

#define NO_RANK (-1)

/* `environment` is NAME=VALUE strings, each ending in a NUL. */
int32_t rank_in_environment(struct bytes environment);

/* `tid` serves where the main thread has ended. */
int32_t rank_of_process(uint32_t pid, uint32_t tid);
