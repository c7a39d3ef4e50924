/* The descriptions of code objects, by the keys that samples have for them. */
#pragma once

#include <stdbool.h>

#include "base/pool.h"
#include "bpf/runtime/python/shared.h"

struct python_generation {
	struct pool descriptions;
	struct intmap ids; /* by key */
	size_t size;
};

/* All zeros is an empty one. */
struct python_codes {
	struct python_generation recent, older;
};

void python_codes_deinit(struct python_codes *codes);

/*
 * Returns true if it has begun to forget. Code that is still in use must then be described again,
 * under new keys; the old ones hold until the next time.
 */
bool python_codes_add(struct python_codes *codes, uint64_t key, const struct python_code *code);

/* Or NULL. Valid until the next addition. */
const struct python_code *python_codes_find(const struct python_codes *codes, uint64_t key);
