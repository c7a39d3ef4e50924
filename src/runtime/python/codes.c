#include "runtime/python/codes.h"

#define GENERATION_SIZE (8 << 20)
#define SIZE_OF_A_KEY (4 * sizeof(struct intmap_slot)) /* with the free slots around it */

static void forget(struct python_generation *generation)
{
	pool_deinit(&generation->descriptions);
	intmap_deinit(&generation->ids);
}

void python_codes_deinit(struct python_codes *codes)
{
	forget(&codes->recent);
	forget(&codes->older);
}

bool python_codes_add(struct python_codes *codes, uint64_t key, const struct python_code *code)
{
	struct python_generation *recent = &codes->recent;

	if (intmap_get(&recent->ids, key))
		return false;
	uint32_t known = pool_count(&recent->descriptions);
	uint32_t id = pool_intern(&recent->descriptions, code, python_code_size(code));

	intmap_put(&recent->ids, key, id);
	recent->size += SIZE_OF_A_KEY + (id > known ? SIZE_OF_A_KEY + python_code_size(code) : 0);
	if (recent->size < GENERATION_SIZE)
		return false;
	forget(&codes->older);
	codes->older = *recent;
	*recent = (struct python_generation){ 0 };
	return true;
}

const struct python_code *python_codes_find(const struct python_codes *codes, uint64_t key)
{
	uint32_t recent = intmap_get(&codes->recent.ids, key);
	uint32_t found = recent ?: intmap_get(&codes->older.ids, key);
	const struct python_generation *holder = recent ? &codes->recent : &codes->older;

	return found ? pool_get(&holder->descriptions, found).bytes : NULL;
}
