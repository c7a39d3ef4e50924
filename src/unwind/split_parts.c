#include "unwind/split_parts.h"

#include <elf.h>

#include "base/intmap.h"

#define MAX_FUNCTION_SIZE (1 << 20)
#define MAX_JUMPS 8192
#define JUMP_SIZE 5 /* from its opcode's last byte */

/* The bytes are matched without decoding, so a single match may be a coincidence. */
#define LEAST_JUMPS 2

static bool is_far_jump(const uint8_t *opcode)
{
	return opcode[0] == 0xe9 || (opcode[-1] == 0x0f && opcode[0] >> 4 == 8);
}

/* A function proper starts with nothing but the return address on the stack. */
static bool continues_frame(struct unwind_info *info, uint64_t jump, uint64_t part)
{
	struct cfi_row from, to;

	return unwind_info_row(info, part, &to) == ROW_FOUND && to.rules.cfa.offset > 8 &&
	       unwind_info_row(info, jump, &from) == ROW_FOUND &&
	       from.rules.cfa.source == to.rules.cfa.source &&
	       from.rules.cfa.offset == to.rules.cfa.offset;
}

static uint64_t end_of(struct unwind_info *info, uint64_t start)
{
	struct cfi_row row;
	uint64_t end = start;

	for (int i = 0; i < MAX_JUMPS && unwind_info_function_start(info, end) == start &&
			unwind_info_row(info, end, &row) == ROW_FOUND;
	     i++)
		end = row.end;
	return end;
}

void split_parts_find(struct unwind_info *info, struct code_range function, code_ranges *parts)
{
	const struct object *object = unwind_info_object(info);
	size_t size = function.end - function.start, tried = 0;
	SCOPED(intmap_deinit) struct intmap jumps = { 0 }; /* by the start of a part */

	if (object->machine != EM_X86_64 || size > MAX_FUNCTION_SIZE)
		return;
	AUTO_FREE uint8_t *code = xmalloc(size);

	size = object_read(object, function.start, code, size);
	for (size_t at = 1; at + JUMP_SIZE <= size && tried < MAX_JUMPS; at++) {
		int32_t distance;

		memcpy(&distance, code + at + 1, sizeof(distance));
		uint64_t jump = function.start + at, target = jump + JUMP_SIZE + distance;

		if (!is_far_jump(code + at) || target - function.start < size)
			continue;
		uint64_t part = unwind_info_function_start(info, target);
		uint64_t count = intmap_get(&jumps, part);

		tried++;
		if (!part || count == LEAST_JUMPS || !continues_frame(info, jump, part))
			continue;
		intmap_put(&jumps, part, ++count);
		if (count == LEAST_JUMPS)
			vec_push(parts, (struct code_range){ part, end_of(info, part) });
	}
}
