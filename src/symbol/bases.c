#include "symbol/bases.h"

#define HASH_BITS 28
#define MAX_LIKELY_STEPS 256

/* Only a crafted file spans more slots. At worst it then overlaps others in pprof's -disasm. */
#define MAX_SLOTS 1024

static bool all_free(const struct bases *bases, uint64_t first, uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		if (intmap_get(&bases->taken, first + i))
			return false;
	return true;
}

static uint64_t first_choice(uint64_t identity)
{
	return identity >> (64 - HASH_BITS) ?: 1;
}

bool bases_could_be(uint64_t base, uint64_t identity)
{
	return !(uint32_t)base && (base >> BASE_SHIFT) - first_choice(identity) < MAX_LIKELY_STEPS;
}

bool bases_is_plain(uint64_t address, uint64_t identity)
{
	return address >> BASE_SHIFT == first_choice(identity);
}

uint64_t bases_take(struct bases *bases, uint64_t identity, uint64_t start, uint64_t end)
{
	uint64_t base = first_choice(identity), first = start >> BASE_SHIFT;
	uint64_t count = end > start ? ((end - 1) >> BASE_SHIFT) - first + 1 : 1;

	count = count < MAX_SLOTS ? count : MAX_SLOTS;
	while (!all_free(bases, base + first, count))
		base++;
	for (uint64_t i = 0; i < count; i++)
		intmap_put(&bases->taken, base + first + i, 1);
	return base << BASE_SHIFT;
}

void bases_deinit(struct bases *bases)
{
	intmap_deinit(&bases->taken);
}
