/* What is known of a stopped thread: some registers, and some pages of its stack. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bpf/shared/records.h"

struct stack_page {
	uint64_t address;
	uint8_t bytes[STACK_PAGE_SIZE];
};

struct stack_copy {
	const struct stack_page *pages; /* in any order */
	size_t count;
	bool is_threads_own; /* false for a fiber's stack */
	uint64_t lowest;     /* the bytes below this address were not copied */
	bool is_32_bit;
};

/* Reads 1 to 8 bytes. */
bool stack_copy_read(const struct stack_copy *stack, uint64_t address, size_t size,
		     uint64_t *value);

static inline bool registers_get(const struct registers *registers, uint64_t number,
				 uint64_t *value)
{
	if (number >= REGISTER_COUNT || !(registers->known >> number & 1))
		return false;
	*value = registers->value[number];
	return true;
}

static inline void registers_set(struct registers *registers, unsigned number, uint64_t value)
{
	registers->value[number] = value;
	registers->known |= 1ull << number;
}
