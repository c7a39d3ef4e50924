#include "unwind/machine.h"

#include <string.h>

static const struct stack_page *find_page(const struct stack_copy *stack, uint64_t address)
{
	/* Without holes, a page is where its distance from the first says. */
	size_t likely = stack->count ? (address - stack->pages[0].address) / STACK_PAGE_SIZE : 0;

	if (likely < stack->count && address - stack->pages[likely].address < STACK_PAGE_SIZE)
		return &stack->pages[likely];
	for (size_t i = 0; i < stack->count; i++)
		if (address - stack->pages[i].address < STACK_PAGE_SIZE)
			return &stack->pages[i];
	return NULL;
}

bool stack_copy_read(const struct stack_copy *stack, uint64_t address, size_t size, uint64_t *value)
{
	*value = 0;
	for (size_t done = 0; done < size;) {
		const struct stack_page *page = find_page(stack, address + done);

		if (!page || address < stack->lowest)
			return false;
		size_t at = address + done - page->address, part = STACK_PAGE_SIZE - at;

		part = part < size - done ? part : size - done;
		memcpy((uint8_t *)value + done, page->bytes + at, part);
		done += part;
	}
	return true;
}
