/* Numbers and texts in a JVM's memory, and the encodings that it has for them. */
#pragma once

#include "base/cursor.h"
#include "bpf/runtime/hotspot/state.h"

/* `size` is at most 8. It is 0 if it cannot be read. */
uint64_t hotspot_number(struct hotspot_walk *walk, uint64_t address, size_t size);

static inline uint64_t hotspot_word(struct hotspot_walk *walk, uint64_t address)
{
	return hotspot_number(walk, address, 8);
}

/* The caller frees its data, which is NULL if it is too large or cannot be read. */
struct bytes hotspot_copy(struct hotspot_walk *walk, uint64_t address, uint64_t size);

/* The caller frees these texts, which are UTF-8; or NULL. Long ones are cut. */
char *hotspot_c_string(struct hotspot_walk *walk, uint64_t address);
char *hotspot_symbol(struct hotspot_walk *walk, uint64_t address);

/* From Latin-1 if `width` is 1, and from UTF-16 if it is 2. */
char *hotspot_decode(struct bytes units, size_t width);

/* An UNSIGNED5 number. From Java 20 on no byte is 0, so each has an `excess` of 1. */
uint32_t hotspot_unsigned(struct cursor *c, unsigned excess);
