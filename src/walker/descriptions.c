#include "walker/descriptions.h"

#define GENERATION_SIZE (8 << 20)
#define SIZE_OF_A_KEY (4 * sizeof(struct intmap_slot)) /* with the free slots around it */

static void forget(struct description_generation *generation)
{
	pool_deinit(&generation->descriptions);
	intmap_deinit(&generation->ids);
}

void descriptions_deinit(struct descriptions *known)
{
	forget(&known->recent);
	forget(&known->older);
}

bool descriptions_add(struct descriptions *known, uint64_t key, struct bytes description)
{
	struct description_generation *recent = &known->recent;

	if (intmap_get(&recent->ids, key))
		return false;
	uint32_t count = pool_count(&recent->descriptions);
	uint32_t id = pool_intern(&recent->descriptions, description.data, description.size);

	intmap_put(&recent->ids, key, id);
	recent->size += SIZE_OF_A_KEY + (id > count ? SIZE_OF_A_KEY + description.size : 0);
	if (recent->size < GENERATION_SIZE)
		return false;
	forget(&known->older);
	known->older = *recent;
	*recent = (struct description_generation){ 0 };
	return true;
}

struct bytes descriptions_find(const struct descriptions *known, uint64_t key)
{
	uint32_t recent = intmap_get(&known->recent.ids, key);
	uint32_t found = recent ?: intmap_get(&known->older.ids, key);
	const struct description_generation *holder = recent ? &known->recent : &known->older;

	if (!found)
		return (struct bytes){ 0 };
	return (struct bytes){ pool_get(&holder->descriptions, found).bytes,
			       pool_get(&holder->descriptions, found).size };
}
