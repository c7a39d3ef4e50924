/* A hash table from any 64-bit key to a non-zero 64-bit value. All zeros is an empty one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct intmap_slot {
	uint64_t key, value;
};

struct intmap {
	struct intmap_slot *slots;
	size_t count, capacity;
};

void intmap_deinit(struct intmap *map);

/* The same for a map of pointers, which it passes to free(). */
void intmap_deinit_and_free(struct intmap *map);

/* Returns 0 for a missing key. */
uint64_t intmap_get(const struct intmap *map, uint64_t key);
void intmap_put(struct intmap *map, uint64_t key, uint64_t value);
void intmap_remove(struct intmap *map, uint64_t key);

/* Numbers keys from 1, as they first come. For a map that nothing else changes. */
uint32_t intmap_number(struct intmap *map, uint64_t key);

/* A hint that the key will soon be looked up. */
void intmap_prefetch(const struct intmap *map, uint64_t key);

void *intmap_get_pointer(const struct intmap *map, uint64_t key);
void *intmap_slot_pointer(const struct intmap_slot *slot);
void intmap_put_pointer(struct intmap *map, uint64_t key, void *pointer);

/* The first used slot after `slot` (from the start if that is NULL), or NULL. */
struct intmap_slot *intmap_next(const struct intmap *map, struct intmap_slot *slot);

/* The body may change values, but not add or remove keys. */
#define intmap_for_each(slot, map)                                                                 \
	for (struct intmap_slot *slot = intmap_next(map, NULL); slot; slot = intmap_next(map, slot))
