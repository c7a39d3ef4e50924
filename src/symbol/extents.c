#include "symbol/extents.h"

#include "symbol/worker/process.h"

#define TIMEOUT_MS 60000

static bool holds(struct extent extent, uint64_t elf_vaddr)
{
	return extent.start <= elf_vaddr && elf_vaddr < extent.end;
}

struct extent *extents_find(const struct object *object, struct unwind_info *info,
			    const vec_u64 *addresses)
{
	struct extent *extents = xcalloc(addresses->count + 1, sizeof(*extents));
	struct bytes request = { (const uint8_t *)addresses->items,
				 addresses->count * sizeof(*addresses->items) };
	size_t size = 0;
	AUTO_FREE char *answers =
		worker_process_ask(object, REQUEST_EXTENTS, request, TIMEOUT_MS, &size);

	if (answers && size >= addresses->count * sizeof(*extents))
		memcpy(extents, answers, addresses->count * sizeof(*extents));
	for (size_t i = 0; i < addresses->count; i++) {
		uint64_t elf_vaddr = addresses->items[i];

		if (!holds(extents[i], elf_vaddr))
			extents[i] = (struct extent){ unwind_info_function_start(info, elf_vaddr),
						      unwind_info_function_end(info, elf_vaddr) };
		if (!holds(extents[i], elf_vaddr))
			extents[i] = (struct extent){ 0 };
	}
	return extents;
}
