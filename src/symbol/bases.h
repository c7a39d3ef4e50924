/*
 * Places objects in a profile's address space. An address there is the link-time address plus a
 * base that follows from the object's identity, so it is the same in every run and process, and
 * tells nothing of ASLR.
 */
#pragma once

#include <stdbool.h>

#include "base/intmap.h"

#define BASE_SHIFT 32

/* A profile's mappings are rounded to pages of this size, whatever the host's. */
#define MAPPING_PAGE_MASK UINT64_C(4095)

/* All zeros is an empty one. */
struct bases {
	struct intmap taken; /* 4 GiB slots */
};

/* A base under which the link-time addresses from `start` to `end` overlap no other's. */
uint64_t bases_take(struct bases *bases, uint64_t identity, uint64_t start, uint64_t end);
/* Whether an object with this identity can have been given that base. */
bool bases_could_be(uint64_t base, uint64_t identity);

/* Whether an address has the identity's own base, and so was linked below 4 GiB. */
bool bases_is_plain(uint64_t address, uint64_t identity);

void bases_deinit(struct bases *bases);
