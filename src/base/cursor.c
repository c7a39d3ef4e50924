#include "base/cursor.h"

static uint64_t read_leb(struct cursor *c, bool is_signed)
{
	uint64_t value = 0;

	for (unsigned shift = 0; shift < 70; shift += 7) {
		uint8_t byte = cursor_u8(c);

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte & 0x80)
			continue;
		if (is_signed && (byte & 0x40) && shift + 7 < 64)
			value |= UINT64_MAX << (shift + 7);
		return c->failed ? 0 : value;
	}
	cursor_fail(c);
	return 0;
}

uint64_t cursor_uleb(struct cursor *c)
{
	return read_leb(c, false);
}

int64_t cursor_sleb(struct cursor *c)
{
	return (int64_t)read_leb(c, true);
}

const char *cursor_text(struct cursor *c)
{
	size_t left = cursor_left(c);
	size_t length = left ? strnlen((const char *)c->bytes.data + c->at, left) : 0;

	return (const char *)cursor_take(c, length + 1).data ?: "";
}
