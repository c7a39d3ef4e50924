/* The descriptions of code, by the keys that samples have for them. */
#pragma once

#include <stdbool.h>

#include "base/cursor.h"
#include "base/pool.h"
#include "bpf/walker/shared.h"

struct description_generation {
	struct pool descriptions;
	struct intmap ids; /* by key */
	size_t size;
};

/* All zeros is an empty one. */
struct descriptions {
	struct description_generation recent, older;
};

void descriptions_deinit(struct descriptions *known);

/*
 * Returns true if it has begun to forget. Code that is still in use must then be described again,
 * under new keys; the old ones hold until the next time.
 */
bool descriptions_add(struct descriptions *known, uint64_t key, struct bytes description);

/* Or none. Valid until the next addition. */
struct bytes descriptions_find(const struct descriptions *known, uint64_t key);

static inline struct bytes description_in(const struct description_record *record)
{
	return (struct bytes){ (const uint8_t *)(record + 1),
			       record->start.size - sizeof(*record) };
}
