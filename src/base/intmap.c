#include "base/intmap.h"

#include "base/hash.h"
#include "base/memory.h"

void intmap_deinit(struct intmap *map)
{
	free(map->slots);
	*map = (struct intmap){ 0 };
}

void intmap_deinit_and_free(struct intmap *map)
{
	intmap_for_each(slot, map)
		free(intmap_slot_pointer(slot));
	intmap_deinit(map);
}

static struct intmap_slot *probe(const struct intmap *map, uint64_t key)
{
	size_t mask = map->capacity - 1, at = hash_u64(key) & mask;

	while (map->slots[at].value && map->slots[at].key != key)
		at = (at + 1) & mask;
	return &map->slots[at];
}

uint64_t intmap_get(const struct intmap *map, uint64_t key)
{
	return map->count ? probe(map, key)->value : 0;
}

void intmap_prefetch(const struct intmap *map, uint64_t key)
{
	if (map->count)
		__builtin_prefetch(&map->slots[hash_u64(key) & (map->capacity - 1)]);
}

static void grow(struct intmap *map)
{
	struct intmap larger = { .count = map->count, .capacity = 2 * map->capacity ?: 8 };

	larger.slots = xcalloc(larger.capacity, sizeof(*larger.slots));
	intmap_for_each(slot, map)
		*probe(&larger, slot->key) = *slot;
	free(map->slots);
	*map = larger;
}

void intmap_put(struct intmap *map, uint64_t key, uint64_t value)
{
	/* A new value for a known key must move no slot: it may come within intmap_for_each(). */
	if (4 * (map->count + 1) > 3 * map->capacity && !intmap_get(map, key))
		grow(map);
	struct intmap_slot *slot = probe(map, key);

	map->count += !slot->value;
	*slot = (struct intmap_slot){ key, value };
}

void intmap_remove(struct intmap *map, uint64_t key)
{
	if (!intmap_get(map, key))
		return;
	size_t mask = map->capacity - 1, hole = probe(map, key) - map->slots;

	/* Later members of the run move back, unless that would put them before their home. */
	for (size_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
		size_t home = hash_u64(map->slots[at].key) & mask;

		if (((at - home) & mask) >= ((at - hole) & mask)) {
			map->slots[hole] = map->slots[at];
			hole = at;
		}
	}
	map->slots[hole].value = 0;
	map->count--;
}

void *intmap_get_pointer(const struct intmap *map, uint64_t key)
{
	return (void *)(uintptr_t)intmap_get(map, key);
}

void *intmap_slot_pointer(const struct intmap_slot *slot)
{
	return (void *)(uintptr_t)slot->value;
}

void intmap_put_pointer(struct intmap *map, uint64_t key, void *pointer)
{
	intmap_put(map, key, (uintptr_t)pointer);
}

struct intmap_slot *intmap_next(const struct intmap *map, struct intmap_slot *slot)
{
	for (size_t at = slot ? slot - map->slots + 1 : 0; at < map->capacity; at++)
		if (map->slots[at].value)
			return &map->slots[at];
	return NULL;
}

uint32_t intmap_number(struct intmap *map, uint64_t key)
{
	uint32_t number = intmap_get(map, key);

	if (number)
		return number;
	number = map->count + 1;
	intmap_put(map, key, number);
	return number;
}
